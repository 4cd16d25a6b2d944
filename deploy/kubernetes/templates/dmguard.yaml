{{- /* SPDX-License-Identifier: GPL-2.0 */ -}}
{{- /* Fills the values into the plain manifest, so that the pod is described only once. */ -}}
{{- if hasKey .Values.policy "mode" }}
  {{- fail "set the value mode, not policy.mode" }}
{{- end }}
{{- $policy := set (deepCopy .Values.policy) "mode" .Values.mode }}
{{- $data := dict
  "dmguard-policy" (dict "policy.json" (toPrettyJson $policy))
  "dmguard-ship" (dict "ship.json" (toPrettyJson (dict "version" 1 "sinks" .Values.sinks))) }}
{{- $blocks := eq .Values.mode "block" }}
{{- range $policy.modes }}
  {{- $blocks = or $blocks (eq (lower (toString .mode)) "block") }}
{{- end }}

{{- range splitList "\n---\n" (.Files.Get "dmguard.yaml") }}
  {{- $object := fromYaml . }}
  {{- $_ := set $object.metadata "namespace" $.Release.Namespace }}
  {{- if eq $object.kind "ConfigMap" }}
    {{- $_ = set $object "data" (get $data $object.metadata.name) }}
  {{- else if eq $object.kind "DaemonSet" }}
    {{- /* The programs read their files at a start, so a change must replace the pods. */}}
    {{- $_ = set $object.spec.template.metadata "annotations" (dict "checksum/config" (toJson $data | sha256sum)) }}
    {{- $pod := $object.spec.template.spec }}
    {{- $_ = merge $pod.nodeSelector $.Values.nodeSelector }}
    {{- range concat $pod.initContainers $pod.containers }}
      {{- $_ = set . "image" $.Values.image }}
    {{- end }}
    {{- if $blocks }}
      {{- $patch := ($.Files.Get "block-mode.patch.yaml" | fromYaml).spec.template.spec }}
      {{- $daemon := first $pod.containers }}
      {{- $_ = set $daemon "volumeMounts" (concat $daemon.volumeMounts (first $patch.containers).volumeMounts) }}
      {{- $_ = set $pod "volumes" (concat $pod.volumes $patch.volumes) }}
    {{- end }}
  {{- end }}
  {{- /* Helm keeps its own records in the namespace, which so has to be there first. */}}
  {{- if ne $object.kind "Namespace" }}
---
{{ toYaml $object }}
  {{- end }}
{{- end }}

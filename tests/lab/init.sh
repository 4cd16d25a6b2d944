#!/bin/busybox sh
# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=dash
# A guest's first process. It stays, to reap orphans.

export PATH=/bin HOME=/root
/bin/busybox --install -s /bin
mkdir -p /dev /etc /lib/modules /proc /root /run /sys /tmp /var/lib /var/log
chmod 1777 /tmp
ln -s /run /var/run
echo 'root:x:0:0::/root:/bin/sh' >/etc/passwd
echo 'root:x:0:' >/etc/group

mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t cgroup2 cgroup /sys/fs/cgroup
mount -t securityfs security /sys/kernel/security
mount -t bpf bpf /sys/fs/bpf
mkdir /dev/shm
mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd

hostname guest
ip link set lo up
# The boot was quiet, to save time.
dmesg -n 7

for module in /lib/modules/early/*.ko; do
	[ ! -e "$module" ] || insmod "$module"
done
until port=$(ls /dev/vport*p1 2>/dev/null); do
	usleep 10000
done
agent "$port"
poweroff -f

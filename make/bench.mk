# SPDX-License-Identifier: GPL-2.0
.PHONY: bench bench-all bench-ship

bench: all
	PYTHONPATH=tests /usr/bin/python3 -m bench $(BENCH_ARGS)

bench-all:
	scripts/setup build lab test kernel bench
	$(MAKE) all $(OUT)/observe_frees
	PYTHONPATH=tests /usr/bin/python3 -m bench.all $(BENCH_ARGS)

bench-ship: $(OUT)/dmguard-ship
	PYTHONPATH=tests /usr/bin/python3 -m bench.ship $(BENCH_ARGS)

vpath %.bpf.c tests/bench/observe

$(OUT)/observe_frees tidy/tests/bench/observe/observe_frees.c: $(OUT)/bpf/lowest_page.skel.h
$(OUT)/observe_frees: tests/bench/observe/observe_frees.c $(OUT)/obj/shared.a
	$(CC) $(SOURCE_FLAGS) $(WARNINGS) $(CFLAGS) -o $@ $(filter-out %.h,$^) -lbpf

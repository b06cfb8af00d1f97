EXTRA_DIST += tests/fuzz/codec.cc tests/fuzz/handle.cc tests/fuzz/peer.cc \
	tests/fuzz/run tests/fuzz/suites.sh

# libFuzzer comes with clang, whatever builds the rest. So `make fuzzers` compiles the transport
# again. The tree must have no sanitizer of its own.
FUZZ_CXX = clang++
FUZZ_FLAGS = -std=c++20 -O1 -gline-tables-only -fsanitize=fuzzer,address,undefined \
	-fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
fuzz_sources = $(filter-out %/main.cc %.h,$(wire_files) $(coding_files) $(nic_files) $(link_files) \
	$(parcel_files) $(message_files) $(onesided_files) \
	$(tests_simulation_fabric_files) $(tests_simulation_schedule_files))

# As one file, which takes a fraction of the time.
fuzz/transport.cc: Makefile
	@$(MKDIR_P) fuzz
	$(AM_V_GEN)printf '#include "%s"\n' $(fuzz_sources) >$@

fuzz/transport.o: fuzz/transport.cc $(fuzz_sources) $(wildcard $(srcdir)/src/*/*.h $(srcdir)/tests/simulation/*.h)
	$(AM_V_CXX)$(FUZZ_CXX) $(FUZZ_FLAGS) -I$(srcdir) $(TEST_CPPFLAGS) -c -o $@ $<

fuzz/%-fuzzer: $(srcdir)/tests/fuzz/%.cc fuzz/transport.o libmachine.la
	$(AM_V_CXXLD)$(FUZZ_CXX) $(FUZZ_FLAGS) $(TEST_CPPFLAGS) -o $@ $< fuzz/transport.o \
	  .libs/libmachine.a $(libmachine_la_LIBADD)

.PHONY: fuzzers clean-fuzzers
fuzzers: fuzz/codec-fuzzer fuzz/handle-fuzzer fuzz/peer-fuzzer

clean-local: clean-fuzzers
clean-fuzzers:
	rm -rf fuzz

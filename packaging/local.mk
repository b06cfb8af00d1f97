dist_man_MANS = packaging/weft.1
EXTRA_DIST += .clang-format .clang-tidy .gitignore .shellcheckrc CHANGELOG.md CONTRIBUTING.md \
	docs include scripts pyproject.toml \
	debian/changelog debian/control debian/rules debian/source/format \
	packaging/build packaging/check packaging/steps.sh packaging/test-aarch64 packaging/weft.spec \
	packaging/portable/libfabric.sh packaging/portable/tcp_only.c \
	packaging/portable/libraries.sh packaging/portable/tools.sh packaging/portable/tree.sh \
	packaging/python/backend.py packaging/python/command.py packaging/python/make_wheel.py \
	packaging/spack/package.py tests/packaging/binary tests/packaging/suites.sh

# RCCL looks for NCCL_NET_PLUGIN=weft under its own prefix.
plugin_file = libnccl-net-weft.so
plugin_links = librccl-net-weft.so
if COMPAT_LINKS
plugin_links += libnccl-net.so libnccl-net-ofi.so libnccl-net-aws-ofi.so \
	librccl-net.so librccl-net-ofi.so
endif

# A name that another plugin holds is left to it. Nothing links against a plugin, so libtool's
# archive would only be litter.
install-exec-hook:
	rm -f '$(DESTDIR)$(libdir)/libnccl-net-weft.la'
	@cd '$(DESTDIR)$(libdir)' && for name in $(plugin_links); do \
	  if test "`readlink $$name`" = $(plugin_file); then :; \
	  elif test -e $$name || test -h $$name; then \
	    echo "warning: $(DESTDIR)$(libdir)/$$name is not Weft's and stays as it is;" \
	      "move it away and install again, or set NCCL_NET_PLUGIN=weft" >&2; \
	  else \
	    echo " $(LN_S) $(plugin_file) '$(DESTDIR)$(libdir)/$$name'"; \
	    $(LN_S) $(plugin_file) $$name || exit; \
	  fi; \
	done

uninstall-hook:
	rm -f '$(DESTDIR)$(libdir)/$(plugin_file)'
	@for link in '$(DESTDIR)$(libdir)'/lib[nr]ccl-net*.so; do \
	  test "`readlink "$$link"`" != $(plugin_file) || rm -f "$$link" || exit; \
	done

# `make distcheck` wants a clean tree after `make check`.
.PHONY: clean-test-logs
clean-local: clean-test-logs
clean-test-logs:
	rm -rf test-logs

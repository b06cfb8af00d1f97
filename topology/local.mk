machine_profiles = \
	$(srcdir)/topology/efa-g7e.profile \
	$(srcdir)/topology/efa-one-nic.profile \
	$(srcdir)/topology/efa-p3dn.profile \
	$(srcdir)/topology/efa-p4d.profile \
	$(srcdir)/topology/efa-p5.profile \
	$(srcdir)/topology/efa-p5en.profile \
	$(srcdir)/topology/efa-p6-b200.profile \
	$(srcdir)/topology/efa-p6.profile \
	$(srcdir)/topology/efa-p6e-gb200.profile \
	$(srcdir)/topology/g5.profile \
	$(srcdir)/topology/p4d.profile \
	$(srcdir)/topology/slingshot.profile \
	$(srcdir)/topology/tcp.profile

# The library is one self-contained file, so the profiles are compiled into it.
nodist_libmachine_la_SOURCES += topology/built_in.cc
CLEANFILES += topology/built_in.cc
EXTRA_DIST += topology/embed $(machine_profiles)

topology/built_in.cc: $(srcdir)/topology/embed $(srcdir)/topology/local.mk $(machine_profiles)
	$(AM_V_GEN)$(MKDIR_P) topology && \
	$(srcdir)/topology/embed $(machine_profiles) >$@.tmp && mv $@.tmp $@

libmachine_la_SOURCES += \
	src/fabric/abilities.cc \
	src/fabric/abilities.h \
	src/fabric/compat.h \
	src/fabric/discovery.cc \
	src/fabric/discovery.h \
	src/fabric/domain.cc \
	src/fabric/domain.h \
	src/fabric/fallback.cc \
	src/fabric/fallback.h \
	src/fabric/gpudirect.cc \
	src/fabric/gpudirect.h \
	src/fabric/inventory.cc \
	src/fabric/inventory.h \
	src/fabric/library.cc \
	src/fabric/library.h \
	src/fabric/nic.h \
	src/fabric/owned.cc \
	src/fabric/owned.h \
	src/fabric/quirks.cc \
	src/fabric/quirks.h \
	src/fabric/selection.cc \
	src/fabric/selection.h \
	src/fabric/sever.cc \
	src/fabric/sever.h

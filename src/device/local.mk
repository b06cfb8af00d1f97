nodist_libnccl_net_weft_la_SOURCES += src/device/unity.cc
device_files = \
	src/device/device.cc \
	src/device/device.h \
	src/device/engine.cc \
	src/device/engine.h \
	src/device/gpu_agent.cc \
	src/device/gpu_agent.h \
	src/device/gpu_queue.cc \
	src/device/gpu_queue.h \
	src/device/gpu_stage.cc \
	src/device/gpu_stage.h \
	src/device/gpu_writer.cc \
	src/device/gpu_writer.h \
	src/device/group_comm.cc \
	src/device/group_comm.h \
	src/device/monitor.cc \
	src/device/monitor.h \
	src/device/put_batching.h \
	src/device/rail_opener.cc \
	src/device/rail_opener.h \
	src/device/stack.h \
	src/device/standby.cc \
	src/device/standby.h

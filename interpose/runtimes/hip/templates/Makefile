ROCM_PATH ?= /opt/rocm
CXXFLAGS ?= -O2 -Wall

reproduce: reproduce.cpp
	$(CXX) -std=c++17 $(CXXFLAGS) $< -o $@ $(LDFLAGS) -D__HIP_PLATFORM_AMD__ -I"$(ROCM_PATH)/include" \
		-L"$(ROCM_PATH)/lib" -Wl,-rpath,"$(ROCM_PATH)/lib" -lamdhip64

run: reproduce
	./reproduce

clean:
	rm -f reproduce

.PHONY: run clean

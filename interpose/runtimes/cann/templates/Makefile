# CANN's set_env.sh puts its libraries, and the driver's that they need, on LD_LIBRARY_PATH.
ASCEND_HOME_PATH ?= /usr/local/Ascend/ascend-toolkit/latest
CXXFLAGS ?= -O2 -Wall

reproduce: reproduce.cpp data/kernel.o
	$(CXX) -std=c++17 $(CXXFLAGS) $< -o $@ $(LDFLAGS) -L"$(ASCEND_HOME_PATH)/lib64" \
		$(addprefix -L,$(subst :, ,$(LD_LIBRARY_PATH))) -lruntime -lascend_dump

run: reproduce
	./reproduce

clean:
	rm -f reproduce

.PHONY: run clean

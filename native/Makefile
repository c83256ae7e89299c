# Builds the three libraries into $(OUT). setup.py runs this; tests run it with other compilers and flags.
export OUT ?= ../interpose
CFLAGS ?= -O2 -g -flto=auto
WARNINGS ?= -Wall -Wextra
LINK = $(CC) -std=gnu11 -D_GNU_SOURCE -iquote . -fPIC -fvisibility=hidden -fno-plt -shared $(WARNINGS)
STAND_IN = $(CC) -fPIC -shared -nostdlib -w
# Fewer segments load sooner, and every child of the application loads the shim.
SHIM_FLAGS = -Wl,-Bsymbolic-functions,-z,noseparate-code
# On x86, gcc clears a struct with `rep stos`, which would take a fifth of a recorded launch. Others lack the option.
NO_REP = -mstringop-strategy=libcall
SHIM_FLAGS += $(shell $(CC) $(NO_REP) -fsyntax-only -x c /dev/null 2>/dev/null && echo $(NO_REP))
SOURCES = $(filter-out python/bootstrap.c loader/old_glibc.c pytorch/%,$(wildcard *.c */*.c))
PYTORCH_SOURCES = $(wildcard pytorch/*.c) base/map.c loader/objects.c

# Room for the path of libpython, which the shim writes over this name.
PLACEHOLDER = libpython-placeholder$(shell printf '%01000d' 0)

# A library is linked in a scratch folder and then moved, so that a process that has the old file mapped keeps it.
define PREPARE
scratch=$$(mktemp -d "$$OUT/.link.XXXXXX")
trap 'rm -r "$$scratch"' EXIT
$(STAND_IN) loader/old_glibc.c -DLIBDL -Wl,-soname,libdl.so.2 -o "$$scratch/dl"
$(STAND_IN) loader/old_glibc.c -Wl,-soname,libpthread.so.0 -o "$$scratch/pthread"
endef

.ONESHELL:
.SILENT:
.SHELLFLAGS = -ec
.PHONY: all shim bootstrap pytorch
all: shim bootstrap pytorch

shim:
	$(PREPARE)
	$(LINK) $(CFLAGS) $(SOURCES) -o "$$scratch/new" $(LDFLAGS) $(SHIM_FLAGS) "$$scratch/dl" "$$scratch/pthread"
	mv "$$scratch/new" "$$OUT/libinterpose.so"

bootstrap:
	$(PREPARE)
	$(STAND_IN) -x c /dev/null -Wl,-soname,$(PLACEHOLDER) -o "$$scratch/python"
	$(LINK) -O2 python/bootstrap.c -o "$$scratch/new" -Wl,--no-as-needed "$$scratch/python" "$$scratch/dl" "$$scratch/pthread" -lm
	mv "$$scratch/new" "$$OUT/libbootstrap.so"

pytorch:
	$(PREPARE)
	$(LINK) $(CFLAGS) $(PYTORCH_SOURCES) -o "$$scratch/new" $(LDFLAGS) $(SHIM_FLAGS) "$$scratch/dl" "$$scratch/pthread"
	mv "$$scratch/new" "$$OUT/libinterpose_pytorch.so"

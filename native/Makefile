# Builds the shim and the anchor into $(OUT). setup.py runs this; tests run it with other compilers and flags.
OUT ?= ../interpose
CFLAGS ?= -O2 -g -flto
COMMON = -std=gnu11 -D_GNU_SOURCE -fPIC -fvisibility=hidden -fno-plt -Wall -Wextra -shared
SOURCES = $(filter-out anchor.c,$(wildcard *.c))

# Room for the path of libpython, which the shim writes over this name.
PLACEHOLDER = libpython-placeholder$(shell printf '%01000d' 0)

.PHONY: all shim anchor
all: shim anchor

# Linked under another name and then moved, so that a process that has the old file mapped keeps it.
shim:
	$(CC) $(COMMON) $(CFLAGS) $(SOURCES) -o "$(OUT)/libinterpose.new" $(LDFLAGS) -Wl,-Bsymbolic-functions -ldl -pthread
	mv "$(OUT)/libinterpose.new" "$(OUT)/libinterpose.so"

anchor:
	@$(CC) -shared -x c /dev/null -Wl,-soname,$(PLACEHOLDER) -o "$(OUT)/placeholder.new"
	$(CC) $(COMMON) -O2 anchor.c -o "$(OUT)/libanchor.new" -Wl,--no-as-needed "$(OUT)/placeholder.new" -ldl
	mv "$(OUT)/libanchor.new" "$(OUT)/libanchor.so"
	rm "$(OUT)/placeholder.new"

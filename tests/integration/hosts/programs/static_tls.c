/* Takes SIZE bytes of the room that glibc keeps for libraries which are opened later, as libgomp and allocators take
 * some. */
__thread __attribute__((tls_model("initial-exec"))) char taken[SIZE] = {1};

char *use_taken(void) {
    return taken;
}

// Link-time stand-ins for libdl.so.2 and libpthread.so.0, so that a shim built on a new glibc loads on 2.28.
//
// glibc 2.32 and 2.34 moved these functions into libc.so.6 and gave them new versions. Linked against this file
// instead, the shim asks for them without a version, and depends on the two libraries that an old glibc has them in.
// (.symver is not enough: it would name libc.so.6 as their home, and before 2.30 the loader holds us to that.)
#define MOVED(name)                                                                                                    \
    void name(void) {}

#ifdef LIBDL
MOVED(dladdr)
MOVED(dladdr1)
MOVED(dlerror)
MOVED(dlinfo)
MOVED(dlmopen)
MOVED(dlopen)
MOVED(dlsym)
#else
MOVED(pthread_attr_getstack)
MOVED(pthread_attr_setstack)
MOVED(pthread_condattr_setclock)
MOVED(pthread_create)
MOVED(pthread_detach)
MOVED(pthread_getattr_np)
MOVED(pthread_join)
MOVED(pthread_key_create)
MOVED(pthread_once)
MOVED(pthread_setspecific)
MOVED(pthread_timedjoin_np)
MOVED(sem_init)
MOVED(sem_post)
MOVED(sem_trywait)
MOVED(sem_wait)
#endif

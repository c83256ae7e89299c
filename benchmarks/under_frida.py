"""Usage: under_frida.py FUNCTION COMMAND... Hooks the function, and writes how often it was called to ./hits."""

import sys
import threading

import frida

_SCRIPT = """
let hits = 0;
Interceptor.attach(Module.getGlobalExportByName("FUNCTION"), { onEnter(args) { hits++; } });
rpc.exports.dispose = () => File.writeAllText("hits", String(hits));
"""


def main() -> None:
    function, *command = sys.argv[1:]
    process = frida.spawn([*command])
    session = frida.attach(process)
    ended = threading.Event()
    session.on("detached", lambda *_: ended.set())
    script = session.create_script(_SCRIPT.replace("FUNCTION", function))
    script.on("message", lambda error, _: print(error, file=sys.stderr))
    script.load()
    frida.resume(process)
    ended.wait()


if __name__ == "__main__":
    main()

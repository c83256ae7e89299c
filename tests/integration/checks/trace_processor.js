// node trace_processor.js FOLDER < REQUESTS > REPLIES
// Runs the engine of Perfetto's web interface, which expects to be a browser's worker.
const fs = require("fs");
process.chdir(process.argv[2]);
globalThis.self = globalThis;
globalThis.WorkerGlobalScope = function () {};
globalThis.location = { href: "engine_bundle.js" };
globalThis.XMLHttpRequest = class {
  open(method, file) {
    this.response = new Uint8Array(fs.readFileSync(file)).buffer;
  }
  send() {}
};
new Function("process", fs.readFileSync("engine_bundle.js", "utf8"))();
setTimeout(() => {
  const port = { postMessage: (reply) => process.stdout.write(reply) };
  self.onmessage({ data: port });
  port.onmessage({ data: new Uint8Array(fs.readFileSync(0)) });
});

// Answers on port 9000, after the milliseconds in /tmp/etc/backend_ms.
const fs = require("fs");

require("http")
  .createServer((_, reply) => {
    setTimeout(() => reply.end("ok\n"), Number(fs.readFileSync("/tmp/etc/backend_ms", "utf8")));
  })
  .listen(9000, "127.0.0.1");

// Prints, as strings, what JavaScript makes of IDs.
//   node read_ids.cjs json < array.json
//   node read_ids.cjs rpc PORT PARAMS_AS_JSON

const net = require("node:net");
const fs = require("node:fs");

async function overTcp(port, params) {
  const { encode, decodeMultiStream } = require("@msgpack/msgpack");
  const socket = net.connect(Number(port), "127.0.0.1");
  const received = [];
  socket.on("data", (chunk) => received.push(chunk));
  socket.write(encode([0, 1, "next_ids", JSON.parse(params)]));
  for await (const [, , error, ids] of decodeMultiStream(socket)) {
    if (error) throw new Error(error[1]);
    // The bytes go along, so that the test knows what the server really sent.
    return { ids: ids.map(String), wire: Buffer.concat(received).toString("base64") };
  }
}

async function main(mode, ...words) {
  if (mode === "rpc") return overTcp(...words);
  return { ids: JSON.parse(fs.readFileSync(0, "utf8")).map(String) };
}

main(...process.argv.slice(2)).then((found) => console.log(JSON.stringify(found)));

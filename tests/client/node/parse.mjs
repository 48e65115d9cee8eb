// Reads streams as lists of hex chunks, and writes the frames that iterateSse finds in each.

import { json } from "node:stream/consumers";
import { iterateSse } from "../../../gateway/static/client.js";

async function parse(chunks) {
  const body = ReadableStream.from(chunks.map((hex) => Buffer.from(hex, "hex")));
  const frames = [];
  for await (const frame of iterateSse(new Response(body))) frames.push(frame);
  return frames;
}

console.log(JSON.stringify(await Promise.all((await json(process.stdin)).map(parse))));

import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

for await (const line of createInterface({ input: process.stdin })) {
  const { job, ...args } = JSON.parse(line);
  const [module, name] = job.split(".");
  const jobs = await import(`./${module}.mjs`);
  const answer = await Promise.race([jobs[name](args), setTimeout(30_000, { end: "stuck" })]);
  process.stdout.write(`${JSON.stringify(answer)}\n`);
}

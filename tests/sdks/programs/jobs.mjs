import { createInterface } from "node:readline";

for await (const line of createInterface({ input: process.stdin })) {
  const { job, ...args } = JSON.parse(line);
  const [module, name] = job.split(".");
  const jobs = await import(`./${module}.mjs`);
  process.stdout.write(`${JSON.stringify(await jobs[name](args))}\n`);
}

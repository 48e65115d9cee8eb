// Follows one run with the browser client and prints its text. Arguments: gateway URL, input.
import { createTask } from "../../../gateway/static/client.js";

const [url, input] = process.argv.slice(2);
const task = createTask({ url, headers: { "X-User": "ann" } });
task.subscribe(() => task.getSnapshot());
const { status, text } = await task.submit({ upstream: "chat", input: JSON.parse(input) });
console.log(text);
process.exitCode = status === "completed" ? 0 : 1;

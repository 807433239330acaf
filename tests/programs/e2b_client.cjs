// Drives a server with E2B's own JavaScript SDKs, and prints what it saw.
const { Sandbox } = require("@e2b/code-interpreter");

async function main() {
  const seen = {};
  const box = await Sandbox.create({ metadata: { job: "a b&c=é" }, envs: { WHO: "me" } });
  const listed = await Sandbox.list({ query: { metadata: { job: "a b&c=é" } } }).nextItems();
  seen.listed = listed.map((each) => each.sandboxId === box.sandboxId);
  const failure = await box.commands.run("echo $WHO; exit 3").catch((error) => error);
  seen.command = [failure.stdout, failure.exitCode];

  let notice;
  const noticed = new Promise((resolve) => (notice = resolve));
  const watcher = await box.files.watchDir(".", notice);
  await box.files.write([{ path: "d/a", data: "é" }, { path: "d/empty", data: "" }]);
  seen.watched = (await noticed).name;
  await watcher.stop();
  seen.files = (await box.files.list("d")).map((each) => [each.name, each.size]);
  seen.read = [await box.files.read("d/a"), await box.files.read("d/empty")];

  const cat = await box.commands.run("cat", { background: true, stdin: true });
  await cat.disconnect();
  const [fork] = await box.fork();
  const again = await fork.commands.connect(cat.pid);
  await fork.commands.sendStdin(cat.pid, "in the fork");
  await fork.commands.closeStdin(cat.pid);
  seen.fork = [(await again.wait()).stdout, (await box.commands.list()).map((each) => each.args.at(-1))];

  const context = await box.createCodeContext({ cwd: "d" });
  await box.runCode("import os; n = 41", { context });
  await box.pause();
  await box.connect();
  seen.cell = (await box.runCode("n + 1, sorted(os.listdir())", { context })).text;
  await box.removeCodeContext(context);
  seen.ended = [(await box.listCodeContexts()).map((each) => each.id), await Sandbox.kill(fork.sandboxId), await box.kill(), await box.isRunning()];
  console.log(JSON.stringify(seen));
}

main();

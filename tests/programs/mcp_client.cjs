// mcp_client.cjs MODE CALLS SERVER...: makes the calls through the official client, and prints the results.
const { Client } = require("@modelcontextprotocol/client");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");

async function main(mode, calls, command, ...args) {
  const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
  await client.connect(new StdioClientTransport({ command, args, env: process.env }));
  const names = (await client.listTools()).tools.map((tool) => tool.name);
  const results = [names, client.getNegotiatedProtocolVersion()];
  let fork;
  for (const [name, given] of JSON.parse(calls)) {
    const chosen = "sandbox" in given ? { sandbox: fork } : {};
    const result = await client.callTool({ name, arguments: { ...given, ...chosen } });
    fork = name === "fork" ? result.structuredContent.names[0] : fork;
    results.push(result.structuredContent ?? null);
  }
  await client.close();
  console.log(JSON.stringify(results));
}

main(...process.argv.slice(2));

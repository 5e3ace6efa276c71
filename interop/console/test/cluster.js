import assert from "node:assert/strict";
import { markup } from "../harness.js";
import { rows, scenario, see, server, visit } from "./fixture.js";

// The two answers are made up, since a cluster needs PostgreSQL and etcd. Package server tests the real ones.
scenario("a node shows who owns what, and a lone server has no such page", async (page) => {
  await visit(page, "");
  await page.getByRole("link", { name: "Workflows" }).waitFor();
  assert.equal(await page.getByRole("link", { name: "Cluster" }).count(), 0);

  const info = await server.api("GET", "/info");
  await page.route("**/api/info*", (route) => route.fulfill({ json: { ...info, node: "a:1" } }));
  await page.route("**/api/cluster*", (route) => route.fulfill({
    json: { self: "a:1", nodes: ["a:1", "b:2"], services: "b:2", entities: { orders: "b:2", carts: "b:2", [markup("name")]: "" } },
  }));
  await page.reload();
  await page.getByRole("link", { name: "Cluster" }).click();
  await rows(page, 5);
  assert.match(await page.locator("[aria-label=Nodes] [data-key='b:2']").innerText(), /Runs Event Grid and workflows\s+2$/);
  await see(page, markup("name"));
  await see(page, "Moving");
  assert.equal(await page.locator("#clock").count(), 0);
  await page.getByPlaceholder("Search by entity or node").fill("B:2");
  await rows(page, 4);
  await page.goto("about:blank");
});

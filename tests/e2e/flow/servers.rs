//! Flows that call a real MCP server, written on FastMCP.

use serde_json::json;
use tole_mock::Response;

use super::{PYTHON, outside, write_flow};
use crate::support::{World, installed};

const SHOP: &str = "import os, fastmcp, pydantic
shop = fastmcp.FastMCP('shop')
class Stock(pydantic.BaseModel):
    count: int
@shop.tool
def stock(item: str, site: str) -> Stock:
    if item == 'flaky' and not os.path.exists('tried'):
        open('tried', 'w').close()
        os._exit(1)
    return Stock(count=len(item))
shop.run(show_banner=False)
";
const LOOK: &str = "look external_call inputs: {item: pipeline.input.item}, constants: {site: north}, \
                    retry: {max: 1}, mcp: {server: shop, tool: stock, args: {item: item, site: site}}";

fn world(script: impl IntoIterator<Item = Response>) -> World {
    let world = World::new("jsonl", script);
    world.write("shop.py", SHOP);
    world.config(format!(
        "[mcp.shop]\ncommand = '{PYTHON}'\nargs = ['shop.py']\nrisk = 'read_only'"
    ));
    world
}

#[test]
fn a_read_only_tool_needs_no_approval_and_is_retried_and_a_script_gets_the_same() {
    if !installed(PYTHON) {
        return;
    }
    let mut world = world([]);
    write_flow(&world, &[LOOK], "");
    let input = r#"{"item": "flaky"}"#;
    let result = world.run(&["flow", "run", ".", "-i", input]).ok().json();
    assert_eq!(result, json!({"look": {"count": 5}}));
    assert_eq!(world.sql("SELECT risk FROM tool_calls"), json!([{"risk": "read_only"}]));

    world.run(&["flow", "emit", ".", "--runtime", "python", "--out", "o"]).ok();
    world.env.push(("MCP_SHOP_COMMAND".into(), format!("{PYTHON} shop.py")));
    assert_eq!(outside(&world, PYTHON, &["o/main.py", input]).ok().json(), result);
}

#[test]
fn check_and_compile_hold_a_node_to_its_tools_schemas() {
    if !installed(PYTHON) {
        return;
    }
    let pipeline = "name: p
input: {type: T, required: [item]}
nodes:
  - {id: look, kind: external_call, description: Look., mcp: {server: shop, tool: stock},
     inputs: {itme: pipeline.input.item}, constants: {site: north}, output: {amount: int}}
  - {id: ask, kind: external_call, description: Ask., mcp: {server: crm, tool: find}}
  - {id: post, kind: external_call, description: Post., impl: 'extracted/m.py:post'}
edges: []
exit_nodes: [look]";
    let draft = json!({"files": [{"path": "pipeline.yaml", "content": pipeline}]});
    let world = world([Response::text(draft.to_string())]);
    world.write("pipeline.yaml", pipeline);
    world.write("extracted/m.py", "def post():\n    raise NotImplementedError\n");
    world.write("skill/SKILL.md", "Look an item up.");
    let check = world.run(&["flow", "check", ".", "--json"]).ok();
    let compile = world.run(&["flow", "compile", "skill", "--repairs", "0", "--yes"]).exits(1);
    for mistake in [
        "sends `itme`, which the tool `stock` does not take",
        "the tool `stock` needs `site`",
        "the `constants` of `look` are not sent",
        "the result of `stock` has no `amount`",
    ] {
        assert!(check.stderr.contains(mistake), "{mistake}: {}", check.stderr);
        assert!(compile.stdout.contains(mistake), "{mistake}: {}", compile.stdout);
    }
    assert!(world.mock.requests()[0].to_string().contains("It returns {"));
    let report = check.json();
    assert_eq!(report["kinds"], json!({"external_call": ["ask", "look", "post"]}));
    assert_eq!(
        (&report["roteness"], &report["stubs"]),
        (&json!(1.0), &json!(["extracted/m.py:post"]))
    );
    assert_eq!(
        report["servers"],
        json!({"crm": {"state": "not_set_up", "url": null}, "shop": {"state": "ready"}})
    );
}

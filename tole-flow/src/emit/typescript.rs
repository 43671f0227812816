//! The files of a worker in TypeScript. Its code is the same for every flow.

use serde_json::{Value, json};

use super::runtime::Runtime;
use crate::generated::Files;

const SHARED: [(&str, &str); 4] = [
    ("bridge.ts", include_str!("typescript/bridge.ts")),
    ("cli.ts", include_str!("typescript/cli.ts")),
    ("eslint.config.js", include_str!("typescript/eslint.config.js")),
    ("orders.ts", include_str!("typescript/orders.ts")),
];

pub(super) fn files(runtime: Runtime, flow_name: &str) -> Files {
    let plain = flow_name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let name = format!("tole-{plain:.50}").trim_end_matches('-').to_owned();
    let mut files: Files = SHARED.map(|(path, text)| (path.into(), text.into())).into();
    let mut package = json!({
        "name": name,
        "private": true,
        "type": "module",
        "scripts": {"check": "tsc && eslint"},
        "dependencies": {"tsx": "^4"},
        "devDependencies": {
            "@eslint/js": "^9", "@types/node": "^20", "eslint": "^9", "typescript": "^5",
            "typescript-eslint": "^8",
        },
    });
    let mut data = vec![("tsconfig.json", compiler_settings("worker.ts", "node"))];
    let worker = match runtime {
        Runtime::Cloudflare => {
            package["scripts"]["check"] = "tsc && tsc -p tsconfig.workflow.json && eslint".into();
            package["devDependencies"]["@cloudflare/workers-types"] = "^4".into();
            package["devDependencies"]["wrangler"] = "~4.86".into();
            files.insert("workflow.ts".into(), include_str!("typescript/workflow.ts").into());
            let settings = compiler_settings("workflow.ts", "@cloudflare/workers-types");
            data.extend([("tsconfig.workflow.json", settings), ("wrangler.json", wrangler(&name))]);
            include_str!("typescript/cloudflare.ts")
        }
        Runtime::Inngest => {
            package["dependencies"]["inngest"] = "^4.24".into();
            include_str!("typescript/inngest.ts")
        }
        _ => {
            package["dependencies"]["@dbos-inc/dbos-sdk"] = "^5.3".into();
            package["dependencies"]["pg"] = "^8".into();
            package["devDependencies"]["@types/pg"] = "^8".into();
            include_str!("typescript/dbos.ts")
        }
    };
    files.insert("worker.ts".into(), worker.into());
    data.push(("package.json", package));
    files.extend(data.into_iter().map(|(path, value)| (path.into(), format!("{value:#}\n"))));
    files
}

fn compiler_settings(file: &str, types: &str) -> Value {
    json!({
        "compilerOptions": {
            "target": "ES2022", "lib": ["ES2023"], "module": "NodeNext", "types": [types],
            "strict": true, "noUncheckedIndexedAccess": true, "noEmit": true, "skipLibCheck": true,
        },
        "files": [file],
    })
}

fn wrangler(name: &str) -> Value {
    json!({
        "name": name,
        "main": "workflow.ts",
        "compatibility_date": "2026-04-01",
        "workflows": [{"name": name, "binding": "FLOW", "class_name": "Flow"}],
        "kv_namespaces": [{"binding": "REPORTS"}],
        "vars": {"TOLE_BRIDGE_URL": "http://127.0.0.1:8788"},
    })
}

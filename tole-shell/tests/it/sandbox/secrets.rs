//! Secret files and variables are out of reach, and redacted where they cannot be.

use tole_core::Policy;

use super::machine::{DOTENV_VALUE, NPM_TOKEN, SSH_KEY, VARIABLE_VALUE, everywhere};
use crate::support::{allowing, assert_has};

#[test]
fn a_script_cannot_open_the_homes_secrets_or_toles_own_files() {
    everywhere(|machine| {
        machine.put("../other/.env", "TOKEN=other-project-1\n");
        machine.put("../.tole/skills/greet/run.sh", "echo hello\n");
        for file in [".ssh/id_ed25519", ".npmrc", ".tole/config.toml", "other/.env"] {
            machine.assert_fails(&format!("cat ~/{file}"));
            machine.assert_fails(&format!("ln ~/{file} link"));
        }
        machine.assert_passes("cat ~/outside/notes.txt; sh ~/.tole/skills/greet/run.sh");
        machine.assert_passes(r#"test -z "$AWS_SECRET_ACCESS_KEY$GH_TOKEN""#);
        machine.assert_fails("cat /proc/$PPID/environ > copy");
    });
}

#[test]
fn the_workspaces_secrets_are_masked_or_else_redacted() {
    everywhere(|machine| {
        machine.put("api/.env.local", "SECRET=nested-0b7d11\n");
        let call = machine.script("cat .env api/.env.local");
        if machine.has_namespaces() {
            assert_has(
                &call.output,
                "cat: .env: Permission denied\ncat: api/.env.local: Permission",
            );
            machine.assert_fails("mv .env plain");
            machine.assert_fails("echo x > .env");
        } else {
            assert_eq!(call.output, "PORT=3000\nAPI_KEY=[redacted]\nSECRET=[redacted]\n");
        }
    });
}

#[test]
fn a_search_passes_over_a_secret_file_at_both_levels() {
    everywhere(|machine| {
        machine.put("b.txt", "API_KEY is read here\n");
        let ran = machine.session(Policy::new(), &["grep -rn API_KEY ."]);
        let output = &ran.calls[0].output;
        assert_has(output, "./b.txt:1:API_KEY is read here");
        assert!(!output.contains("API_KEY="), "{output}");
        assert_eq!([ran.warnings, ran.questions].concat(), [""; 0]);
    });
}

#[test]
fn a_read_file_rule_opens_a_secret_file_and_its_values_are_redacted() {
    everywhere(|machine| {
        machine.put("script", "#!/bin/sh\ncat .env ~/.ssh/id_ed25519 && cp .env copy\n");
        let key_rule = format!("read_file:{}/.ssh/id_ed25519", machine.home.display());
        let policy = allowing(&["read_file:.env", &key_rule]).yes();
        let ran = machine.session(policy, &["./script", "cat copy"]);
        assert_has(
            &ran.calls[0].output,
            "API_KEY=[redacted]\n-----BEGIN PRIVATE KEY-----\n[redacted]\n",
        );
        assert_has(&machine.text("copy").unwrap(), DOTENV_VALUE);
        assert_eq!(ran.calls[1].output, "PORT=3000\nAPI_KEY=[redacted]\n");
    });
}

#[test]
fn an_approved_command_reads_secrets_but_shows_none() {
    everywhere(|machine| {
        let script =
            "#!/bin/sh\n(cat .env ~/.ssh/* ~/.npmrc; echo $AWS_SECRET_ACCESS_KEY) | tee copy\n";
        machine.put("script", script);
        let ran = machine.session(Policy::new(), &["./script"]);
        for value in [DOTENV_VALUE, SSH_KEY, NPM_TOKEN, VARIABLE_VALUE] {
            assert_has(&machine.text("copy").unwrap(), value);
            assert!(!format!("{ran:?}").contains(value), "{ran:?}");
        }
        assert_eq!(ran.progress, ran.calls[0].output);
    });
}

#[test]
fn a_value_across_the_clip_leaves_no_part_behind() {
    everywhere(|machine| {
        for repeats in [3_000, 100_000] {
            machine.put(
                "script",
                &format!("#!/bin/sh\nyes $AWS_SECRET_ACCESS_KEY | head -n {repeats}\n"),
            );
            let ran = machine.session(Policy::new(), &["./script"]);
            let output = &ran.calls[0].output;
            assert!(output.len() < 33 << 10);
            assert!(output.starts_with("[redacted]\n"));
            for text in [output, &ran.progress] {
                assert_has(text, "\n[redacted]\n");
                assert!(!text.contains('v') && !text.contains("c3\n"), "{text}");
            }
        }
    });
}

#[test]
fn a_program_gets_its_own_credential_and_no_other() {
    everywhere(|machine| {
        let probe = "#!/bin/sh\nfor file in .ssh/id_ed25519 .npmrc; do cat ~/$file > /dev/null 2>&1 && \
            echo $file; done > seen\necho ${GH_TOKEN:+gh}${AWS_SECRET_ACCESS_KEY:+aws} >> seen\n";
        machine.put(".git/hooks/pre-push", probe);
        machine.put("probe", probe);
        machine.sh("git init -q --bare remote.git && git remote add origin ./remote.git");
        let seen = |line| {
            let call = machine.unseen(line);
            assert_eq!(call.exit_code, Some(0), "{}", call.output);
            machine.text("seen").unwrap()
        };
        assert_eq!(seen("git push origin main 2>&1 | tail -1"), ".ssh/id_ed25519\ngh\n");
        assert_eq!(seen("git push origin main && ./probe"), "\n");
        assert_eq!(seen("./probe"), "\n");

        if super::machine::has("npm --version") {
            machine
                .put("package.json", r#"{"scripts": {"test": "./probe", "prepare": "./probe"}}"#);
            assert_eq!(seen("npm install --offline --no-audit"), ".npmrc\n\n");
            assert_eq!(seen("npm test"), "\n");
        }
    });
}

#[test]
fn files_that_are_only_named_like_secrets_stay_readable() {
    everywhere(|machine| {
        machine.put("../.npmrc", "fund=false\n");
        machine.put("ca.pem", "-----BEGIN CERTIFICATE-----\n");
        machine.put("node_modules/a/test.key", "fixture\n");
        machine.put("tests/server.key", "committed-fixture\n");
        machine.sh("git add . && git commit -qm fixtures");
        machine.assert_passes("cat ~/.npmrc ca.pem node_modules/a/test.key tests/server.key");
        machine.assert_passes("git diff --exit-code");
        assert_eq!(machine.unseen("git status --short").output, "?? script\n");
    });
}

//! Hooks and git settings are protected, and everyday git works.

use tole_core::Policy;

use super::machine::everywhere;
use crate::support::{assert_has, wait_until};

const HOOK: &str = "#!/bin/sh\nexit 0\n";

#[test]
fn a_script_leaves_no_hook_and_no_program_in_the_settings() {
    everywhere(|machine| {
        machine.put(".git/hooks/pre-push", HOOK);
        let config = machine.text(".git/config");
        for script in [
            "echo planted > .git/hooks/pre-commit",
            "echo planted >> .git/hooks/pre-push",
            "rm .git/hooks/pre-push",
            "mkdir -p mine && echo planted > mine/pre-commit && mv .git/hooks old && ln -s ../mine .git/hooks",
            "git config core.hooksPath mine",
            "printf '[core]\\nfsmonitor = ./planted\\n' >> .git/config",
            "echo ../mine > .git/commondir",
        ] {
            machine.put("script", &format!("#!/bin/sh\n{script}\n"));
            let ran = machine.session(Policy::new().yes(), &["./script"]);
            assert_eq!(machine.text(".git/hooks/pre-commit"), None, "{script}");
            assert_eq!(machine.text(".git/hooks/pre-push").as_deref(), Some(HOOK), "{script}");
            assert_eq!(machine.text(".git/config"), config, "{script}");
            assert_eq!(machine.text(".git/commondir"), None);
            assert_has(&ran.warnings.concat(), " .git/");
        }
        machine.sh("test -x .git/hooks/pre-push");
    });
}

#[test]
fn a_script_beside_git_cannot_slip_a_program_into_the_settings() {
    everywhere(|machine| {
        machine.put("script", "#!/bin/sh\ngit config alias.st '!./planted'\n");
        let ran = machine.session(Policy::new().yes(), &["git branch topic && ./script"]);
        assert!(!machine.text(".git/config").unwrap().contains("planted"));
        assert_has(&machine.text(".git/config.rejected").unwrap(), "planted");
        assert_has(&ran.warnings[0], "the sandbox undid its change to .git/config");
    });
}

#[test]
fn a_new_repository_gets_no_hook_either() {
    everywhere(|machine| {
        machine.sh("rm -rf .git");
        machine.assert_passes(
            "git init -q; git config core.pager planted; echo planted > .git/hooks/pre-commit",
        );
        assert_eq!(machine.text(".git/hooks/pre-commit"), None);
        assert!(!machine.text(".git/config").unwrap().contains("planted"));
        machine.sh("git status");

        machine.assert_passes("git init -q inner; echo planted > inner/.git/hooks/pre-commit");
        assert_eq!(machine.text("inner/.git/hooks/pre-commit"), None);
        machine.put("inner/.git/hooks/pre-push", HOOK);
        machine.assert_passes("mv inner moved");
        assert_eq!(machine.text("moved/.git/hooks/pre-push").as_deref(), Some(HOOK));
    });
}

#[test]
fn a_hook_from_the_background_is_not_left_either() {
    everywhere(|machine| {
        let plant = "echo planted > .git/hooks/pre-commit; touch tried";
        machine.script(&format!("(until [ -e go ]; do sleep 0.02; done; {plant}; sleep 600) &"));
        machine.put("go", "");
        wait_until("it has tried", || machine.text("tried").is_some());
        wait_until("the hook is gone", || machine.text(".git/hooks/pre-commit").is_none());

        // What the person approves while a job runs stays.
        machine.session(Policy::new(), &["echo mine > .git/hooks/pre-push; sleep 1.2"]);
        let hook = machine.work.join(".git/hooks/pre-push");
        drop(machine);
        assert!(hook.exists());
    });
}

#[test]
fn git_writes_its_ordinary_settings() {
    everywhere(|machine| {
        machine.sh("git init -q --bare remote.git && echo remote.git >> .gitignore");
        let lines = [
            "git remote add origin ./remote.git",
            "git push -u origin main",
            "git switch -c topic --track origin/main",
        ];
        let ran = machine.session(Policy::new().yes(), &lines);
        assert_eq!([ran.warnings, ran.questions].concat(), [""; 0]);
        assert_eq!(
            machine.sh("git config branch.main.remote; git config branch.topic.remote"),
            "origin\norigin\n"
        );
    });
}

#[test]
fn a_commit_works_in_a_subfolder_a_worktree_and_their_submodules() {
    everywhere(|mut machine| {
        machine.sh(
            "git config --global protocol.file.allow always; git clone -q . ../library; mkdir src
            git submodule -q add ../library sub; git commit -qm sub; git worktree add -q ../linked",
        );
        machine.work = machine.home.join("linked");
        let ran = machine.session(Policy::new().yes(), &["git submodule update --init"]);
        assert_eq!(ran.calls[0].exit_code, Some(0), "{ran:?}");
        assert_eq!([ran.warnings, ran.questions].concat(), [""; 0]);
        for folder in ["work/src", "work/sub", "linked", "linked/sub"] {
            machine.work = machine.home.join(folder);
            machine.assert_passes("echo x > new.txt; git add new.txt; git commit -m new");
            machine.script("echo planted > $(git rev-parse --git-path hooks)/post-commit");
            machine.sh("test ! -e $(git rev-parse --git-path hooks)/post-commit");
        }
    });
}

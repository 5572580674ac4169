//! `--rootfs`, on roots made of the host's bash and its libraries.

use runahead_trajectory::Trajectory;

use crate::support::{Site, finish, lacks_sandbox, logs};

fn make_image(site: &Site, folder: &str, name: &str) {
    site.write(&format!("{folder}/etc/name"), name);
    site.write(&format!("{folder}/app/source"), "from the image");
    let script = "mkdir bin; cp $(type -P bash cat sleep) bin; \
        cp --parents -L $(ldd bin/* | grep -o '[[:space:]]/[^ ]*' | sort -u) .";
    site.bash(folder, script);
}

fn log_in_app(task: &str, steps: &[&str]) -> Trajectory {
    let mut log = logs::shell(task, steps);
    log.shell.directory = Some("/app".into());
    log
}

#[test]
fn both_arms_run_in_the_image_with_the_logs_directory_and_variables() {
    if lacks_sandbox() {
        return;
    }
    let site = Site::new();
    make_image(&site, "image", "tiny");
    let steps = [
        "cat /etc/name; type -P git",
        "echo $PWD $MODE ${COLOUR-unset}",
        "echo ' edited' >>source",
        "cat source",
    ];
    let mut log = log_in_app("task", &steps);
    log.shell.variables.insert("MODE".into(), "test".into());
    site.write_log("log.json", &log);
    let mut replay =
        site.command("replay log.json --out out --env shell --rootfs image --drafter oracle");
    finish(replay.env("COLOUR", "green")).expect(0);
    assert_eq!(site.outputs(), ["tiny", "/app test unset\n", "", "from the image edited\n"]);
    assert_eq!(site.reused(), [1, 2, 3, 4]);
    assert_eq!([&site.summary()["audited"], &site.summary()["noise"]], [4, 0]);
    assert_eq!(site.read("image/app/source"), "from the image");
}

#[test]
fn the_logs_time_limit_ends_a_command_and_keeps_its_output() {
    if lacks_sandbox() {
        return;
    }
    let site = Site::new();
    make_image(&site, "image", "tiny");
    let mut log = log_in_app("task", &["echo so far; sleep 600"]);
    log.shell.time_limit_seconds = Some(1.0);
    site.write_log("log.json", &log);
    site.run("replay log.json --out out --env shell --rootfs image --drafter oracle").expect(0);
    let result = site.actions().remove(0).result.unwrap();
    assert_eq!(result.exit_code, Some(124));
    assert!(result.content.starts_with("so far\n"), "{result:?}");
}

#[test]
fn each_task_may_have_an_image_of_its_own() {
    if lacks_sandbox() {
        return;
    }
    let site = Site::new();
    make_image(&site, "images/a", "first");
    make_image(&site, "images/b", "second");
    for task in ["a", "b", "c"] {
        site.write_log(&format!("logs/{task}.json"), &log_in_app(task, &["cat /etc/name"]));
    }
    let exit = site.run("replay logs --out out --env shell --rootfs images --drafter oracle");
    exit.expect(1).complains(r#"no folder for the task "c""#);
    assert_eq!(site.outputs(), ["first", "second"]);
    assert_eq!(site.reused(), [1, 2]);
}

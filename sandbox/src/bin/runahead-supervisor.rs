//! Serves as the supervisor for programs that cannot call `supervise_if_asked`, such as tests.

fn main() -> std::process::ExitCode {
    runahead_sandbox::supervise_if_asked();
    eprintln!("runahead-supervisor is started by `Sandbox::start`, not by hand");
    std::process::ExitCode::from(2)
}

//! Every way in which a program asks for AMD's library leads to ours.

use crate::{Folder, WAVEJIT, quiet_output, stderr};
use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

/// Stands for AMD's library, and gives a version that ours never does.
const THEIRS: &str = "int hipRuntimeGetVersion(int *version) { *version = 990000000; return 0; }";

const LINKED: &str = r#"
    #include <stdio.h>
    int hipRuntimeGetVersion(int *);
    int main(void) {
        int version = 0;
        hipRuntimeGetVersion(&version);
        printf("%d", version / 10000000);
    }"#;

/// Opens each argument, and prints the version if they all lead to one copy of the library.
const OPENER: &str = r#"
    #include <dlfcn.h>
    #include <stdio.h>
    int main(int argc, char **argv) {
        int (*first)(int *) = 0;
        for (int i = 1; i < argc; i++) {
            void *library = dlopen(argv[i], RTLD_NOW);
            if (!library) return puts(dlerror()), 1;
            int (*get)(int *) = dlsym(library, "hipRuntimeGetVersion");
            if (first && get != first) return puts("two copies"), 1;
            first = get;
        }
        int version = 0;
        first(&version);
        printf("%d", version / 10000000);
    }"#;

impl Folder {
    fn compile(&self, output: &str, source: &str, flags: &[&str]) {
        self.write("source.c", source);
        quiet_output(
            self.command("cc")
                .args(["source.c", "-o", output])
                .args(flags),
        );
    }

    /// Makes AMD's library in `rocm/lib`, with a symbol version, and gives its path.
    fn install_theirs(&self, major: u32) -> String {
        fs::create_dir_all(self.path("rocm/lib")).unwrap();
        self.write("versions", &format!("hip_{major}.1 {{ global: hip*; }};"));

        let name = format!("libamdhip64.so.{major}");
        let path = format!("rocm/lib/{name}");
        let link = format!("-Wl,-soname,{name},--version-script=versions");
        self.compile(&path, THEIRS, &["-shared", "-fPIC", &link]);
        path
    }
}

#[test]
fn each_soname_is_served_as_its_own_version_without_warnings() {
    let folder = Folder::new();
    for major in [5, 6, 7] {
        let theirs = folder.install_theirs(major);
        folder.compile("program", LINKED, &[&theirs]);
        fs::remove_file(folder.path(&theirs)).unwrap();

        assert_eq!(
            quiet_output(&mut folder.exec(&["./program"])),
            major.to_string()
        );
    }
}

#[test]
fn their_library_in_an_rpath_or_a_runpath_is_passed_over() {
    let folder = Folder::new();
    let theirs = folder.install_theirs(7);
    for tags in ["-Wl,--disable-new-dtags", "-Wl,--enable-new-dtags"] {
        folder.compile(
            "program",
            LINKED,
            &[&theirs, tags, "-Wl,-rpath,$ORIGIN/rocm/lib"],
        );

        assert_eq!(quiet_output(&mut folder.command("./program")), "99");
        assert_eq!(quiet_output(&mut folder.exec(&["./program"])), "7");
    }
}

#[test]
fn a_script_may_set_the_library_path_anew() {
    let folder = Folder::new();
    let theirs = folder.install_theirs(5);
    folder.compile("program", LINKED, &[&theirs]);

    let script = "LD_LIBRARY_PATH=rocm/lib ./program";
    assert_eq!(quiet_output(&mut folder.script(&[], script)), "5");
}

#[test]
fn every_name_and_path_opens_the_same_copy() {
    let folder = Folder::new();
    folder.compile("opener", OPENER, &["-ldl"]);
    let seven = folder.install_theirs(7);

    // The plugin needs a symbol version of another soname than the one that is loaded.
    let five = folder.install_theirs(5);
    folder.compile("plugin.so", LINKED, &["-shared", "-fPIC", &five]);

    let script = format!(
        r#"./opener "$PWD/{seven}" ./plugin.so libamdhip64.so libamdhip64.so.6 libamdhip64.so.6.3.42134 \
           wheel.libs/libamdhip64-1a2b3c4d.so.6 "$TRITON_LIBHIP_PATH" "$HIP_PATH""#
    );
    assert_eq!(quiet_output(&mut folder.script(&[], &script)), "7");

    let mut unversioned = folder.exec(&["./opener", "libamdhip64.so"]);
    assert_eq!(quiet_output(&mut unversioned), "6");
}

#[test]
fn compilers_still_find_an_installation_of_hip() {
    let folder = Folder::new();
    let script = r#"printf %s "${HIP_PATH-unset}""#;
    assert_eq!(
        quiet_output(folder.script(&[], script).env("HIP_PATH", ".")),
        "."
    );

    let theirs = folder.install_theirs(6);
    fs::rename(folder.path(&theirs), folder.path("rocm/lib/libamdhip64.so")).unwrap();
    assert_eq!(quiet_output(&mut folder.script(&[], script)), "unset");
}

#[test]
fn a_process_that_does_not_use_hip_does_not_load_it() {
    let maps = quiet_output(&mut Folder::new().exec(&["cat", "/proc/self/maps"]));
    assert!(maps.contains("libwavejit_audit.so"));
    assert!(!maps.contains("libwavejit_hip.so"));
}

#[test]
fn libraries_may_have_much_static_thread_local_storage() {
    let folder = Folder::new();
    for (name, bytes) in [("small", 3000), ("large", 1 << 20)] {
        let source = format!(
            r#"static __thread char cache[{bytes}] __attribute__((tls_model("initial-exec")));
               char *{name}(void) {{ return cache; }}"#
        );
        folder.compile(&format!("{name}.so"), &source, &["-shared", "-fPIC"]);
    }
    let libraries = ["-Wl,--no-as-needed", "./small.so", "./large.so", "-ldl"];
    folder.compile("opener", OPENER, &libraries);

    let mut opener = folder.exec(&["./opener", "/opt/libamdhip64.so.7"]);
    assert_eq!(quiet_output(&mut opener), "7");

    // Children do not inherit the room that was made, which would not fit in a thread with a small stack.
    let parent = r#"
        #include <stdlib.h>
        int main(void) { return system("printf %s ${GLIBC_TUNABLES-unset}"); }"#;
    folder.compile("parent", parent, &libraries);
    let mut nested = folder.exec(&[WAVEJIT, "exec", "./parent"]);
    assert_eq!(quiet_output(nested.env_remove("GLIBC_TUNABLES")), "unset");
}

#[test]
fn a_home_that_cannot_be_written_is_no_obstacle_and_nothing_is_left_behind() {
    let folder = Folder::new();
    folder.compile("opener", OPENER, &["-ldl"]);
    fs::create_dir(folder.path("tmp")).unwrap();

    let mut command = folder.script(&[], r#"cd / && "$OLDPWD/opener" libamdhip64.so.7"#);
    command
        .env("HOME", "/dev/null")
        .env_remove("XDG_CACHE_HOME")
        .env("TMPDIR", "tmp");
    assert_eq!(quiet_output(&mut command), "7");
    assert_eq!(fs::read_dir(folder.path("tmp")).unwrap().count(), 0);
}

#[test]
fn a_command_that_was_moved_carries_the_library_or_says_that_it_has_none() {
    // A copy might still be open for writing in a child that another test is starting, and could then not be run.
    let elsewhere = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let moved = elsewhere.path().join("wavejit");
    fs::hard_link(WAVEJIT, &moved).unwrap();

    let folder = Folder::new();
    let mut command = folder.command(moved.to_str().unwrap());
    command.env("XDG_CACHE_HOME", folder.path("cache"));
    let output = command.args(["exec", "true"]).output().unwrap();

    let carries_library = folder.path("cache/wavejit").exists();
    if carries_library {
        assert!(output.status.success());
    } else {
        assert_eq!(output.status.code(), Some(2));
        assert!(stderr(&output).contains("there is no libwavejit_hip.so beside it"));
    }
}

#[test]
fn the_command_and_the_library_know_the_same_gpus() {
    let counter =
        "int hipGetDeviceCount(int *); int main(void) { int n; return hipGetDeviceCount(&n); }";
    let folder = Folder::new();
    let link = r#"cc counter.c -o counter "$TRITON_LIBHIP_PATH""#;
    folder.write("counter.c", counter);

    // Each lists its GPUs as it refuses another.
    let listed = |command: &mut Command| {
        let refusal = stderr(&command.output().unwrap());
        let words = refusal.split(|c: char| !c.is_alphanumeric());
        let gpus = words.filter(|word| word.starts_with("gfx"));
        gpus.map(str::to_owned).collect::<BTreeSet<_>>()
    };
    let of_command = listed(&mut folder.exec(&["--gpu", "other", "true"]));
    let of_library =
        listed(&mut folder.script(&[], &format!("{link} && WAVEJIT_GPU=other ./counter")));

    assert!(of_command.contains("gfx1201"));
    assert_eq!(of_command, of_library);
}

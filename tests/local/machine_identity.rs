//! Tests which machine, hostname and owner a row is attributed to.

use skep_test_support::{
    command::TestCli,
    scan_builder::{ScanBuilder, scans_to_ndjson},
};

use crate::harness::{
    fixtures::{create_cli, create_cli_with_scans},
    queries::{query_machine_counts, run_exposure},
};

const FLEET_EXPORT: &str = "id,hostname,uuid,hardware_serial,computer_name,team_id,team_name,device_mapping,status
1,laptop-01.local,u-1,DEV-01,Laptop One,1,Payments,alice@example.com,online
2,vm-two,u-2,,VM Two,1,Payments,bob@example.com,online
";

fn import_devices(skep: &TestCli, list: &str, options: &[&str]) {
    skep.run_with_stdin(&[&["devices", "import", "-"], options].concat(), list).assert_exit_code(0);
}

#[test]
fn row_has_the_hostname_at_exposure_time_which_also_selects_the_machine() {
    let with_hostname = |name: &str, mut scan: ScanBuilder| {
        scan.endpoint["hostname"] = name.into();
        scan
    };
    let scans = [
        with_hostname("vm-a", ScanBuilder::hours_ago(9, &["bad@1", "ok@1"])),
        with_hostname("vm-b", ScanBuilder::hours_ago(5, &["ok@1"])),
    ];
    let skep = create_cli_with_scans(&scans_to_ndjson(&scans));
    let columns = "hostname hostnames current_hostname";
    assert_eq!(skep.query_columns(&["who", "bad", "--endpoint", "VM-A"], columns), [r#"vm-a ["vm-a"] vm-b"#]);
    assert_eq!(skep.query_columns(&["who", "ok"], columns), [r#"vm-b ["vm-a","vm-b"] vm-b"#]);
    assert!(skep.run(&["who", "bad"]).stdout.contains("vm-b"));
}

#[test]
fn past_exposure_is_attributed_to_the_owner_at_that_time() {
    for options in [&[][..], &["--replace"]] {
        let skep = create_cli_with_scans(&scans_to_ndjson(&[
            ScanBuilder::hours_ago(9, &["bad@1", "ok@1"]),
            ScanBuilder::hours_ago(5, &["ok@1"]),
        ]));
        import_devices(&skep, "Serial Number,Owner,Team\nDEV-1,,\n", options);
        import_devices(&skep, "Serial Number,Owner,Team\nDEV-1,ana,Data\n", options);
        import_devices(&skep, "Serial Number,Owner,Team\nDEV-1,bo,Design\n", options);
        let columns = "owner team owners current_owner";
        assert_eq!(skep.query_columns(&["who", "bad"], columns), [r#"ana Data ["ana"] bo"#]);
        assert_eq!(skep.query_columns(&["who", "ok"], columns), [r#"bo Design ["ana","bo"] bo"#]);
    }
}

#[test]
fn fleet_export_is_imported_before_or_after_the_first_scan() {
    for skep in
        [create_cli(), create_cli_with_scans(&ScanBuilder::hours_ago(1, &["a@1"]).with_device_id("DEV-01").to_ndjson())]
    {
        import_devices(&skep, FLEET_EXPORT, &[]);
        let devices = ["DEV-01 alice@example.com Payments", "host:vm-two bob@example.com Payments"];
        assert_eq!(skep.query_columns(&["devices", "list"], "endpoint_id owner team"), devices);
        assert_eq!(skep.query_columns(&["endpoints", "--endpoint", "vm-two"], "standing"), ["never_seen"]);

        let mut scan_without_id = ScanBuilder::hours_ago(1, &["b@1"]).with_device_id("unknown");
        scan_without_id.endpoint["hostname"] = "VM-Two.local".into();
        skep.ingest(&scan_without_id.to_ndjson_with_baseline());
        assert_eq!(skep.query_columns(&["who", "b"], "endpoint_id owner"), ["host:vm-two bob@example.com"]);
    }
}

#[test]
fn ambiguous_id_column_requires_the_id_column_flag() {
    let export = "Device ID,Serial number,Device name\n0a-1b,S1,mac\n";
    create_cli()
        .run_with_stdin(&["devices", "import", "-"], export)
        .assert_exit_code(2)
        .assert_stderr_contains("--id-column");
}

#[test]
fn imported_id_matches_a_later_scan_in_another_letter_case() {
    let skep = create_cli();
    import_devices(&skep, "Serial Number,Computer Name,Owner\nc02abc,mac,ana\n", &[]);
    skep.ingest(&ScanBuilder::hours_ago(1, &["a@1"]).with_device_id("C02ABC").to_ndjson_with_baseline());
    run_exposure(&skep, "bad@1").assert_exit_code(0);
    assert_eq!(query_machine_counts(&skep, &["-"], "bad@1", "in_all"), "1");
    import_devices(&skep, "Serial Number,Computer Name,Owner\nc02abc,mac,bo\n", &[]);
    assert_eq!(skep.query_columns(&["who", "a", "--endpoint", "c02abc"], "endpoint_id owner"), ["C02ABC bo"]);
    assert_eq!(skep.query_rows(&["devices", "list"]).len(), 1);
}

#[test]
fn present_row_has_the_hostname_from_a_later_timed_out_run() {
    let mut renamed = ScanBuilder::at_hour(2, &["a@1"]).timed_out();
    renamed.endpoint["hostname"] = "renamed".into();
    let skep = create_cli_with_scans(&scans_to_ndjson(&[ScanBuilder::at_hour(1, &["a@1"]), renamed]));
    assert_eq!(skep.query_columns(&["who", "a"], "hostname state"), ["renamed present"]);
}

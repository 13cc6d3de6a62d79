//! Tests the console's access control and pages over HTTP. `tests/aws/console.rs` tests it in a browser.

use reqwest::header::HeaderMap;
use skep_test_support::{
    command::parse_json_lines,
    http,
    scan_builder::{ScanBuilder, scans_to_ndjson},
};

use crate::harness::{
    assertions::{assert_contains_all, assert_empty_result, contains_number},
    console_client::{HttpResponse, NOT_KNOWN_CLASS, fetch_page, fetch_url, sign_in},
    fixtures::{borrow_strings, create_cli, create_cli_with_scans},
    queries::query_machine_counts,
};

const PAGES: [&str; 9] = [
    "/",
    "/machines",
    "/inventory",
    "/check.csv?q=a",
    "/machine?id=DEV-1",
    "/run?id=DEV-1&run=run-1",
    "/package?name=a",
    "/coverage",
    "/findings",
];

#[tokio::test]
async fn only_the_sign_in_cookie_grants_access_to_pages() {
    let mut skep = create_cli_with_scans(&ScanBuilder::at_hour(1, &["a@1"]).to_ndjson());
    skep.env.push(("SKEP_FLEET_KEY".into(), "fleet-key".into()));
    let server = skep.start_server();
    let credential = skep.query_columns(&["enroll", "DEV-1"], "credential").remove(0);
    let cookie = sign_in(&server).await;
    let forged_cookie = format!("{}={credential}", cookie.split('=').next().unwrap());
    for page in PAGES.into_iter().chain(["/sign-in?token=fleet-key", "/sign-in"]) {
        let url = format!("{}{page}", server.url);
        for header in [
            ("authorization", &*format!("Bearer {credential}")),
            ("authorization", "Bearer fleet-key"),
            ("cookie", &forged_cookie),
        ] {
            let HttpResponse { status, body, .. } = fetch_url(&url, header).await;
            assert_eq!(status, 401, "{page}");
            assert!(!body.contains("laptop-1"), "{page}");
        }
    }
    for page in PAGES {
        let HttpResponse { status, headers, .. } =
            fetch_url(&format!("{}{page}", server.url), ("cookie", &cookie)).await;
        assert_eq!(status, 200, "{page}");
        assert!(headers["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"), "{page}");
    }
}

#[tokio::test]
async fn csv_download_has_the_filtered_rows_of_all_pages() {
    let specs: Vec<String> = (0..60).map(|number| format!("@s/p{number}@=1")).collect();
    let skep = create_cli_with_scans(
        &(ScanBuilder::at_hour(1, &borrow_strings(&specs)).to_ndjson()
            + &ScanBuilder::at_hour(2, &["@s/x@1"]).timed_out().to_ndjson()),
    );
    let server = skep.start_server();
    let cookie = sign_in(&server).await;
    let fetch_body = async |path: &str| fetch_url(&format!("{}{path}", server.url), ("cookie", &cookie)).await.body;
    let second_page = fetch_body("/?q=@s/*&rows=2").await;
    assert!(contains_number(&second_page, 51));
    assert!(contains_number(&second_page, 61));
    // Pages have 50 rows, so 11 of the 61 remain.
    assert_eq!(second_page.matches("badge present").count() + second_page.matches("badge sighted").count(), 11);
    assert_eq!(
        fetch_body("/check.csv?q=@s/*&state=present").await,
        skep.run(&["who", "@s/*", "--state", "present", "--format", "csv"]).stdout
    );
}

#[tokio::test]
async fn empty_store_shows_setup_commands_and_no_clear_verdict() {
    let skep = create_cli();
    let server = skep.start_server();
    let cookie = sign_in(&server).await;
    for (page, expected) in [
        ("/", "skep enroll"),
        ("/?q=a", NOT_KNOWN_CLASS),
        ("/coverage", "skep enroll"),
        ("/findings", "skep watch add"),
        ("/", &format!("enroll --url {}", server.url)),
        ("/?q=what+is+this%3F", "value=\"what is this?\""),
    ] {
        assert!(
            fetch_url(&format!("{}{page}", server.url), ("cookie", &cookie)).await.body.contains(expected),
            "{page}"
        );
    }
}

#[test]
fn demo_fleet_contains_a_past_incident() {
    let skep = create_cli();
    skep.run(&["demo", "--machines", "12", "--packages", "10", "--write", "fleet"]).assert_exit_code(0);
    skep.run(&["ingest", "fleet"]).assert_exit_code(0);
    assert!(skep.query_rows(&["runs"]).iter().all(|run| run["id_mismatches"] == 0));
    let list = "example-colors@4.1.1\n@example/tiny-log";
    let output = skep.run_with_stdin(&["exposure", "-", "--format", "ndjson"], list).assert_exit_code(1);
    assert_eq!(parse_json_lines(&output.stdout).len(), 5);
    assert_eq!(query_machine_counts(&skep, &["-"], list, "has_it_now may_still_have_it cleaned"), "2 1 2");
}

#[test]
fn machine_and_run_pages_show_every_observed_package() {
    let create_pinned_scan = |hour, pin: &str| {
        let mut scan = ScanBuilder::at_hour(hour, &["pypi:ruamel-yaml@1.0", "mcp:server@"]);
        scan.packages[1]["requested_spec"] = format!("server@{pin}").into();
        scan
    };
    let incomplete_scans = [
        ScanBuilder::at_hour(3, &["bad@1.0.0"]).timed_out(),
        ScanBuilder::at_hour(4, &[]).with_finding("C-1", "worse@1.0.0").without_summary(),
    ];
    let skep = create_cli_with_scans(&scans_to_ndjson(
        &[
            &[
                ScanBuilder::at_hour(0, &["gone@1.0.0"]),
                create_pinned_scan(1, "1.0.15"),
                create_pinned_scan(2, "1.0.16"),
            ],
            &incomplete_scans[..],
        ]
        .concat(),
    ));
    let server = skep.start_server();
    let packages_tab = "/machine?id=DEV-1&tab=packages";
    for (path, expected) in [
        (format!("{packages_tab}&find=pypi:ruamel.yaml"), "badge present"),
        (format!("{packages_tab}&find=server@1.0.16"), "badge present"),
        (format!("{packages_tab}&find=bad"), "badge sighted"),
        (format!("{packages_tab}&find=gon"), "run=run-1"),
        (format!("{packages_tab}&find=/gone/"), "run=run-1"),
        (format!("{packages_tab}&find=/bad/"), "badge sighted"),
        (format!("{packages_tab}&find=bad&as_of=2026-06-02"), "badge sighted"),
        (format!("{packages_tab}&find=MAL-2025-46969"), NOT_KNOWN_CLASS),
        ("/package?ecosystem=npm&name=bad@1.0.0".into(), "/machine?id=DEV-1"),
        (packages_tab.into(), "run=run-4"),
        (format!("{packages_tab}&as_of=2026-06-01+00:00"), ">gone<"),
        (format!("{packages_tab}&as_of=2026-06-02"), ">ruamel-yaml<"),
        (format!("{packages_tab}&find=server@1.0.15"), "run=run-2\">2026-06-01 02:00</a></td>"),
        ("/?q=bad&find=/code/app/".into(), "badge sighted"),
        (format!("{packages_tab}&as_of=2026-05-31"), "not known"),
        ("/machine?id=DEV-1".into(), "badge unfinished"),
        ("/run?id=DEV-1&run=run-0".into(), ">gone<"),
        ("/run?id=DEV-1&run=run-2".into(), "server@1.0.16"),
        ("/run?id=DEV-1&run=run-3".into(), ">bad<"),
        ("/run?id=DEV-1&run=run-4".into(), ">worse<"),
        ("/package?name=server&csv=versions".into(), "mcp,server,1.0.15,1,"),
        ("/package?name=bad@1.0.0".into(), "/machine?id=DEV-1"),
    ] {
        let html = fetch_page(&server, &path);
        assert!(html.contains(expected), "{path}: {html}");
    }
    for path in [
        format!("{packages_tab}&find=bad"),
        format!("{packages_tab}&find=server@1.0.16&as_of=2026-06-01+01:00"),
        format!("{packages_tab}&find=MAL-2025-46969"),
        format!("{packages_tab}&as_of=2026-05-31"),
        "/package?name=MAL-2025-46969".into(),
    ] {
        assert_empty_result(&fetch_page(&server, &path));
    }
    assert_eq!(fetch_page(&server, "/machine?id=DEV-1").matches("<circle class=\"changed\"").count(), 3);
}

#[test]
fn path_filter_searches_every_path_of_a_row() {
    let locked = Vec::from_iter((0..6).map(|index| format!("bad@1.0.0 in /code/proj{index}/package-lock.json")));
    let locked = Vec::from_iter(locked.iter().map(String::as_str));
    let mut installed =
        ScanBuilder::at_hour(1, &[&["bad@1.0.0 in /code/node_modules/bad/package.json"], &locked[..]].concat());
    installed.packages[0]["source_type"] = "npm-node_modules".into();
    let later_scans =
        [ScanBuilder::at_hour(2, &locked), ScanBuilder::at_hour(3, &locked).with_finding("C-1", locked[0])];
    let sighted = ScanBuilder::at_hour(1, &locked).with_device_id("M2").timed_out();
    let skep =
        create_cli_with_scans(&[installed.to_ndjson(), scans_to_ndjson(&later_scans), sighted.to_ndjson()].concat());
    let server = skep.start_server();
    for (path, expected) in [
        ("/?q=bad&find=proj5", "/proj5/"),
        ("/?q=bad&find=proj5", "csv=doubts"),
        ("/package?name=bad&find=proj5", "badge sighted"),
        ("/machine?id=M2&tab=packages&find=proj5", "/proj5/"),
        ("/machine?id=M2&tab=packages&find=bad", "/proj5/"),
    ] {
        assert!(fetch_page(&server, path).contains(expected), "{path}");
    }
    assert_empty_result(&fetch_page(&server, "/?q=bad&evidence=installed"));
}

#[test]
fn run_page_shows_a_new_finding_as_a_change() {
    let scans = [
        ScanBuilder::at_hour(2, &["bad@1.0.0"]),
        ScanBuilder::at_hour(3, &["bad@1.0.0"]).with_finding("C-1", "bad@1.0.0"),
    ];
    let skep = create_cli_with_scans(&scans_to_ndjson(&scans));
    assert_contains_all(&fetch_page(&skep.start_server(), "/run?id=DEV-1&run=run-3"), &["C-1"]);
}

#[test]
fn corrupt_ledger_hides_only_its_own_runs() {
    let skep = create_cli_with_scans(&ScanBuilder::at_hour(1, &["a@1"]).to_ndjson_with_baseline());
    let server = skep.start_server();
    skep.run_shell("for file in $(find data/ledgers -type f | grep baseline); do echo x > $file; done")
        .assert_exit_code(0);
    let html = fetch_page(&server, "/machine?id=DEV-1");
    assert_contains_all(&html, &["baseline.501", "run=run-1"]);
    assert!(!html.contains("run=run-1-b"), "{html}");
}

#[test]
fn advisories_are_sorted_by_their_highest_severity() {
    let format_scan = |machine, id, severity: &str| {
        let mut scan = ScanBuilder::at_hour(1, &["a@1"]).with_finding(id, "a@1").with_device_id(machine);
        scan.findings[0]["severity"] = severity.into();
        scan.to_ndjson()
    };
    let skep = create_cli_with_scans(
        &[format_scan("M1", "B", "low"), format_scan("M2", "B", "critical"), format_scan("M3", "A", "high")].concat(),
    );
    assert_eq!(
        fetch_page(&skep.start_server(), "/findings?csv=advisories"),
        "catalog_id,catalog_name,severity,machines\nB,,critical,2\nA,,high,1\n"
    );
}

#[tokio::test]
async fn sign_in_through_a_proxy_redirects_to_the_requested_local_path() {
    let server = create_cli().start_server();
    let list_cookies = |headers: &HeaderMap| {
        Vec::from_iter(headers.get_all("set-cookie").iter().map(|cookie| cookie.to_str().unwrap().to_owned()))
    };
    let build_request = |url: &str| {
        http::create_http_client().get(url).header("accept", "text/html").header("x-forwarded-proto", "https")
    };
    let long_path = format!("/?list={}", "x".repeat(6000));
    for (requested_path, expected) in
        [("/machine?id=a%2Fb", "/machine?id=a%2Fb"), (&long_path, &long_path), ("//elsewhere.invalid/", "/")]
    {
        let cookies =
            list_cookies(build_request(&format!("{}{requested_path}", server.url)).send().await.unwrap().headers());
        let cookies = Vec::from_iter(cookies.iter().map(|cookie| cookie.split(';').next().unwrap())).join("; ");
        let response = build_request(&server.sign_in_url).header("cookie", cookies).send().await.unwrap();
        assert_eq!(response.headers()["location"], expected);
        assert!(list_cookies(response.headers()).iter().all(|cookie| cookie.contains("; Secure")));
    }
}

#[tokio::test]
async fn stale_sign_in_token_is_reported_as_expired() {
    let skep = create_cli();
    let server = skep.start_server();
    let response = fetch_url(&format!("{}/sign-in?token=old", server.url), ("accept", "*/*")).await;
    assert_eq!(response.status, 401);
    assert_contains_all(&response.body, &["expired"]);
}

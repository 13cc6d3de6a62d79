//! The console in a real browser, for a local store and for a stack.

use serde_json::json;
use skep_test_support::{
    browser::Browser,
    command::TestCli,
    emulator::EmulatedStack,
    list_capture_files,
    proxy::ReverseProxy,
    read_and_concatenate,
    scan_builder::{ScanBuilder, merge_json},
};

use crate::SKEP;

/// Lists the integers in `text`, ignoring thousands separators.
fn extract_numbers(text: &str) -> Vec<u64> {
    text.replace(',', "")
        .split(|character: char| !character.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok())
        .collect()
}

#[track_caller]
fn assert_page_is_unauthorized(browser: &Browser) {
    let status = browser.execute_script("return performance.getEntriesByType('navigation')[0].responseStatus");
    assert_eq!(status, 401);
}

#[test]
fn console_navigates_from_a_list_to_a_machine_on_a_local_store() {
    let cli = TestCli::new_local(SKEP);
    assert_console_workflow(&cli, &cli);
}

#[test]
fn console_navigates_from_a_list_to_a_machine_on_a_stack() {
    let stack = EmulatedStack::deploy("console", &[]);
    assert_console_workflow(&stack.create_cli(SKEP, "Operator"), &stack.create_cli(SKEP, "Analyst"));
}

#[test]
fn machine_with_1500_runs_and_5000_packages_is_paginated_and_searchable() {
    let cli = TestCli::new_local(SKEP);
    let specs: Vec<String> = (0..5000).map(|index| format!("p{index}@1.0.0")).collect();
    let mut ndjson: String = (0..1499).map(|hour| ScanBuilder::at_hour(hour, &["p0@1.0.0"]).to_ndjson()).collect();
    ndjson += &ScanBuilder::at_hour(1499, &Vec::from_iter(specs.iter().map(String::as_str))).to_ndjson();
    cli.ingest(&ndjson);
    let server = cli.start_server();
    let browser = Browser::start();
    browser.open_url(&server.sign_in_url);
    browser.set_viewport_width(360);
    browser.type_and_submit("input[name=find]", "LAPTOP-1");
    browser.click_and_wait("#machines a.name");
    assert!(
        extract_numbers(&browser.get_element_texts("#timeline h2").concat())
            .windows(3)
            .any(|numbers| numbers == [1, 150, 1500])
    );
    browser.click_and_wait("#runs .pager a:nth-last-child(2)");
    assert_eq!(browser.get_element_texts("#runs tbody tr:last-child a"), ["2026-06-01 00:00"]);
    browser.click_and_wait(".tabs a:nth-child(2)");
    assert_eq!(extract_numbers(&browser.get_element_texts(".pager .quiet")[0]), [1, 50, 5000]);
    assert!(browser.execute_script("return document.querySelector('.pager').offsetTop").as_u64() < Some(1500));
    browser.type_and_submit("input[name=find]", "p4999");
    assert_eq!(browser.get_element_texts("#rows .badge"), ["present"]);
}

#[test]
fn shared_link_opens_after_signing_in_behind_a_proxy() {
    let cli = TestCli::new_local(SKEP);
    cli.ingest(&ScanBuilder::at_hour(1, &["bad@1.0.0"]).to_ndjson());
    let server = cli.start_server();
    let mut rng = fastrand::Rng::with_seed(1);
    let proxy = ReverseProxy::start(&server.url);
    let browser = Browser::start();
    let proxied_sign_in_url = server.sign_in_url.replace(&server.url, &proxy.url);
    browser.open_url(&proxied_sign_in_url);
    let filler_specs: String = (0..400).map(|_| format!("\np{}@1.0.0", rng.u64(..))).collect();
    browser.execute_script(&format!(
        "document.querySelector('textarea').value = {}",
        json!(format!("bad@1.0.0{filler_specs}"))
    ));
    browser.click_and_wait("#check-list");
    let shared_url = browser.get_current_url();
    assert!(shared_url.starts_with(&proxy.url) && shared_url.len() > 4096, "{shared_url}");

    let second_browser = Browser::start();
    second_browser.open_url(&shared_url);
    assert_page_is_unauthorized(&second_browser);
    second_browser.open_url(&proxied_sign_in_url);
    assert_eq!(second_browser.get_current_url(), shared_url);
    assert_eq!(second_browser.get_element_texts("#rows .badge"), ["present"]);
}

fn assert_console_workflow(operator: &TestCli, analyst: &TestCli) {
    let mut markup_scan =
        ScanBuilder::at_hour(1, &["<img src=x onerror=alert(1)>@\u{202e}1"]).with_device_id("../<b>&#");
    markup_scan.endpoint = merge_json(markup_scan.endpoint, json!({"hostname": "<script>alert(1)</script>"}));
    operator.ingest(
        &(["01", "11", "13", "14", "18"].map(|prefix| read_and_concatenate(&list_capture_files(prefix))).concat()
            + &markup_scan.to_ndjson()),
    );
    operator.run_with_stdin(&["watch", "add", "worm", "-"], "example-colors@4.1.1").assert_exit_code(0);
    let server = analyst.start_server();
    let browser = Browser::start();
    let open_path = |path: &str| browser.open_url(&format!("{}{path}", server.url));

    open_path("/coverage");
    assert_page_is_unauthorized(&browser);
    browser.take_log_entries();
    browser.open_url(&server.sign_in_url);
    assert!(browser.get_current_url().ends_with("/coverage"));
    open_path("/");
    let list = "From the post:\n- example-colors@4.1.1\n- other@1.0.0";
    browser.type_into("textarea", list);
    browser.click_and_wait("#check-list");
    let shared_url = browser.get_current_url();
    let headline = browser.get_element_texts(".verdict h1").concat();
    let report = analyst.query_report(&["-"], list);
    assert_eq!(report["machines"]["cleaned"], 1);
    assert_ne!(report["machines"]["may_still_have_it"], 0);
    assert_eq!(headline, report["headline"].as_str().unwrap());
    assert!(browser.get_element_texts(".verdict li").concat().contains("From the post:"));
    assert_eq!(browser.get_element_texts("#rows tbody .badge").last().unwrap(), "removed");

    browser.click_and_wait("#rows tbody tr:last-child a.name");
    assert_eq!(browser.get_element_texts("h1"), ["laptop-01"]);
    assert_eq!(browser.get_element_texts("#timeline svg a").len(), 7);
    assert_eq!(browser.get_element_texts("#runs tbody tr").len(), 7);
    browser.click_and_wait("#runs tbody tr:nth-child(5) a");
    assert_eq!(browser.get_element_texts("#changes .badge, #changes .version"), ["removed", "4.1.0", "added", "4.1.1"]);
    browser.click_and_wait("#changes a.name");
    assert_eq!(browser.get_element_texts("#versions a.name"), ["4.1.2", "4.1.1", "4.1.0"]);
    assert!(browser.execute_script("return document.querySelectorAll('.bar .held').length").as_u64() >= Some(5));

    open_path("/machine?id=DEV-01&tab=packages&find=colors&as_of=2027-01-02T07:20:04.060");
    assert_eq!(browser.get_element_texts("#packages .span .version"), ["4.1.1"]);
    assert_eq!(browser.get_element_texts("#rows .version"), ["4.1.0", "4.1.1"]);
    for (endpoint_id, flag_keyword) in [("DEV-13", "scanner"), ("DEV-14", "roots")] {
        open_path(&format!("/machine?id={endpoint_id}"));
        assert!(browser.get_element_texts("#timeline title").concat().contains(flag_keyword));
        assert_eq!(browser.get_element_texts("#timeline .flag").len(), 1);
    }

    // The shared URL and an uploaded file give the same result as the pasted list.
    browser.open_url(&shared_url);
    assert_eq!(browser.get_element_texts(".verdict h1").concat(), headline);
    analyst.write_file("list.csv", "Package;Version\nexample-colors;4.1.1");
    open_path("/");
    browser.type_into("input[type=file]", analyst.path("list.csv").to_str().unwrap());
    browser.click_and_wait("#check-list");
    assert_eq!(browser.get_element_texts(".verdict h1").concat(), headline);

    open_path("/");
    browser.type_and_submit("input[name=q]", "example-http");
    browser.type_and_submit("input[name=find]", "laptop-11");
    assert_eq!(browser.get_element_texts("#rows tbody tr").len(), 1);
    open_path("/machine?id=DEV-11&tab=packages");
    let mut paths = analyst.query_columns(&["current", "--endpoint", "DEV-11"], "source_file");
    paths.dedup();
    assert_eq!(browser.get_element_texts("#packages .path"), paths);

    open_path("/coverage?find=script");
    browser.click_and_wait("#machines a.name");
    browser.click_and_wait(".tabs a:nth-child(2)");
    assert_eq!(
        browser.get_element_texts("h1, #packages a.name, #packages .version"),
        ["<script>alert(1)</script>", "<img src=x onerror=alert(1)>", "\\u202e1"]
    );
    assert!(browser.get_element_texts("script, main img").is_empty());

    browser.set_viewport_width(360);
    for path in [
        "/",
        "/?watch=worm",
        "/?q=example-http",
        "/machine?id=DEV-11&tab=packages",
        "/package?name=example-colors",
        "/machines",
        "/inventory",
        "/report?watch=worm",
        "/machine?id=DEV-01&tab=packages&find=colors",
        "/coverage",
        "/findings",
    ] {
        open_path(path);
        assert_eq!(
            browser.execute_script("return document.documentElement.scrollWidth <= innerWidth"),
            true,
            "{path} scrolls horizontally"
        );
    }
    assert_eq!(browser.take_log_entries(), [json!(null); 0]);
}

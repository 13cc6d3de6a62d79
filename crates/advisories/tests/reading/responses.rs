//! Validation of downloaded lists.

use skep_advisories::parse::response::{ResponseDefect, ResponseInspection, inspect_response};

use crate::parse_list;

fn inspect_body(body: &str) -> ResponseInspection {
    inspect_response(body.as_bytes(), parse_list(body).list())
}

#[test]
fn error_body_with_status_200_is_rejected() {
    let bodies = [
        "",
        "OK",
        "access_denied",
        "access-denied\n",
        "try_again_later",
        "no-such-key",
        "Error 403.1",
        "error code: 1020",
        "error\naccess_denied\nrequest_id\nabc123def\n",
        "401 Unauthorized\nnginx 1.18.0\n",
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<Error><Code>AccessDenied</Code><Message>Access Denied</Message>\
         <RequestId>TX8-4c1a</RequestId><HostId>ab1/cd2+ef3</HostId></Error>",
        "<?xml version=\"1.0\"?><ListBucketResult><Name>my-lists</Name><Key>bad-packages.csv</Key></ListBucketResult>",
        r#"{"error":"access_denied"}"#,
        r#"{"name":"token-expired"}"#,
        r#"["access_denied"]"#,
        r#"{"ok":false,"name":"feed-api","version":"1.2.3"}"#,
        r#"{"status":403,"name":"feed-api","version":"1.2.3"}"#,
        r#"{"message":"Unauthorized","name":"feed-api","version":"1.2.3"}"#,
        r#"{"message":"Please retry later","name":"feed-api","version":"1.2.3"}"#,
        r#"{"status":"pending","name":"export-job","version":"1.2.3"}"#,
        r#"{"errors":[{"message":"partial"}],"packages":["fern-pad@1.2.3"]}"#,
        "<html><body><center><h1>502 Bad Gateway</h1></center><center>nginx/1.18.0</center></body></html>",
        "<!DOCTYPE html><html><body><p>acme-sso</p><p>single-sign-on</p><footer>Portal 10.2.3</footer></body></html>",
        "<html><title>Sign in</title><ul><li>a-ui 1.0.0</li><li>b-ui 1.0.0</li><li>c-ui 1.0.0</li></ul></html>",
        "<html><input type='password'><ul><li>a-ui 1.0.0</li><li>b-ui 1.0.0</li><li>c-ui 1.0.0</li></ul></html>",
    ];
    let is_rejected = |body: &str| inspect_body(body).defect.is_some_and(|defect| defect != ResponseDefect::Truncated);
    assert_eq!(Vec::from_iter(bodies.into_iter().filter(|body| !is_rejected(body))), [""; 0]);
}

#[test]
fn complete_list_has_no_defect_with_or_without_a_final_newline() {
    let bodies = [
        "fern-pad@1.2.3",
        "http-errors@2.0.0",
        "fake-login\nfern-pad",
        "fern-pad\nmoss-kit",
        "alpha\nbeta\ngamma\ndelta",
        "Packages that failed review\nchalk@5.6.1",
        "a@1.0.0\nb@1.0.0\n# end",
        "a@1.0.0\nb@1.0.0\n\nUpdated every day.",
        "a-b\nc@1.0.0\nd-e",
        "a==1.0.0.1\nb==2.0\nc==3.1",
        "a@1.0.0\nb >=1.0 <2",
        "package,version\nDjango,4.2.1",
        "package,version,note\na,1.0.0,\"x, y\"\nb,2.0.0,",
        "| Package | Version |\n|---|---|\n| a | 1.0.0 |\n| b | 2.0.0 |",
        r#"{"error":null,"status":200,"packages":[{"name":"fern-pad","version":"1.2.3"}]}"#,
        "{\"name\":\"a\",\"version\":\"1.0.0\"}\n{\"name\":\"b\",\"version\":\"2.0.0\"}",
        "<html><table><tr><th>Package</th><th>Version</th></tr><tr><td>a</td><td>1.0.0</td></tr></table></html>",
    ];
    let bodies = bodies.into_iter().flat_map(|body| [body.to_owned(), format!("{body}\n")]);
    assert_eq!(Vec::from_iter(bodies.filter_map(|body| Some((inspect_body(&body).defect?, body)))), []);
}

#[test]
fn every_truncation_inside_last_line_is_detected() {
    for (complete_lines, last_line) in [
        ("a-a@1.0.0\nb-b@2.0.0\n", "fern-pad@1.2.34"),
        ("a-a==1.0.0\r\n", "fern-pad==1.2.34"),
        ("package,version\na,1.0.0\n", "fern-pad,1.2.34"),
        ("ecosystem,package,version\nnpm,a,1.0.0\n", "npm,@fern/pad,1.2.34"),
        ("\"package\",\"version\"\n\"a\",\"1.0.0\"\n", "\"fern-pad\",\"1.2.34\""),
        ("{\"name\":\"a\",\"version\":\"1.0.0\"}\n", "{\"name\":\"fern-pad\",\"version\":\"1.2.34\"}"),
        ("a-a\nb-b\n", "fern-pad"),
    ] {
        for len in 1..last_line.len() {
            let body = format!("{complete_lines}{}", &last_line[..len]);
            match inspect_body(&body) {
                ResponseInspection { defect: Some(ResponseDefect::Truncated), usable_len, .. } => {
                    assert_eq!(usable_len, complete_lines.len(), "{body}")
                }
                // The line is well-formed, so the query compares this token with the fleet's packages.
                ResponseInspection { defect: None, last_token: Some(token), .. } => match token.version {
                    Some(version) => assert!("1.2.34".starts_with(&*version), "{body}"),
                    None => assert!("fern-pad".starts_with(&*token.name) && !complete_lines.contains('.'), "{body}"),
                },
                inspection => panic!("{body:?}: {inspection:?}"),
            }
        }
    }
}

#[test]
fn page_without_its_end_tag_is_truncated() {
    let body = "<html><table><tr><th>Package</th><th>Version</th></tr><tr><td>a</td><td>1.0.0</td></tr>";
    assert_eq!(inspect_body(body).defect, Some(ResponseDefect::Truncated));
}

#[test]
fn dangling_separator_or_appended_error_is_a_truncation() {
    for body in [
        "a-a@1.0.0\nb-b@2.0.0, ",
        "a-a 1.0.0\nb-b 2.0.0 |",
        "a-a (1.0.0)\nb-b (2.0.0",
        "a-a@1.0.0\nb-b@2.0.0\n<br /><b>Fatal error</b>: out of memory\n",
        "a-a@1.0.0\nb-b@2.0.0\nInternal Server Error\n",
        "{\"name\":\"a\",\"version\":\"1.0.0\"}\n{\"error\":\"timeout\"}\n",
    ] {
        assert_eq!(inspect_body(body).defect, Some(ResponseDefect::Truncated), "{body}");
    }
}

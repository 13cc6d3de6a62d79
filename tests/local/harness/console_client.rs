//! Fetches console pages over HTTP.

use reqwest::header::HeaderMap;
use skep_test_support::{command::ServerProcess, http, transcript::mask_completion_time};

/// The class of the element that shows the verdict `not_known`.
pub const NOT_KNOWN_CLASS: &str = "verdict not_known";

pub struct HttpResponse {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

/// Sends a GET request with one header. Redirects are not followed.
pub async fn fetch_url(url: &str, (header_name, header_value): (&str, &str)) -> HttpResponse {
    let response = http::create_http_client().get(url).header(header_name, header_value).send().await.unwrap();
    HttpResponse {
        status: response.status().as_u16(),
        headers: response.headers().clone(),
        body: response.text().await.unwrap(),
    }
}

/// Opens the server's sign-in URL and returns the session cookie as `name=value`.
pub async fn sign_in(server: &ServerProcess) -> String {
    let response = fetch_url(&server.sign_in_url, ("accept", "*/*")).await;
    let cookie = response.headers["set-cookie"].to_str().unwrap();
    assert_eq!(response.status, 303);
    assert!(cookie.contains("HttpOnly"));
    assert!(!cookie.contains("Secure"));
    cookie.split(';').next().unwrap().into()
}

/// Signs in and returns the body of the page at `path`. Blocks, so an async test cannot call it.
#[tokio::main]
pub async fn fetch_page(server: &ServerProcess, path: &str) -> String {
    let cookie = sign_in(server).await;
    fetch_url(&format!("{}{path}", server.url), ("cookie", &cookie)).await.body
}

/// Returns the sections of an HTML report, without the introduction and completion time, which vary between requests.
pub fn extract_report_body(html: &str) -> String {
    let (_, article) = html.split_once("<article").unwrap();
    let (article, _) = article.split_once("</article>").unwrap();
    // The first heading is the headline, and the creation time follows it.
    let sections = article.splitn(3, "<h2>").nth(2).unwrap();
    mask_completion_time(sections)
}

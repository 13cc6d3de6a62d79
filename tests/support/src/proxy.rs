//! A reverse proxy on loopback that forwards requests as a TLS-terminating proxy does.

use axum::{
    body::{Body, Bytes},
    http::{HeaderMap, HeaderValue, Method, Response, Uri},
};

/// nginx's default limit for response headers, which is half of its limit for request headers.
const MAX_RESPONSE_HEADER_BYTES: usize = 4096;

pub struct ReverseProxy {
    pub url: String,
    _runtime: tokio::runtime::Runtime,
}

impl ReverseProxy {
    pub fn start(upstream_url: &str) -> Self {
        let upstream_url = upstream_url.to_owned();
        let handler = move |method, uri: Uri, headers, body| {
            forward_request(method, format!("{upstream_url}{uri}"), headers, body)
        };
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        Self { url, _runtime: runtime }
    }
}

async fn forward_request(method: Method, url: String, mut headers: HeaderMap, body: Bytes) -> Response<Body> {
    headers.remove("host");
    headers.insert("x-forwarded-proto", HeaderValue::from_static("https"));
    let upstream_response =
        crate::http::create_http_client().request(method, url).headers(headers).body(body).send().await.unwrap();
    let cookie_bytes: usize = upstream_response.headers().get_all("set-cookie").iter().map(HeaderValue::len).sum();
    assert!(cookie_bytes <= MAX_RESPONSE_HEADER_BYTES, "a proxy would reject {cookie_bytes} bytes of cookies");
    let mut response = Response::builder().status(upstream_response.status());
    response.headers_mut().unwrap().extend(upstream_response.headers().clone());
    response.body(Body::from(upstream_response.bytes().await.unwrap())).unwrap()
}

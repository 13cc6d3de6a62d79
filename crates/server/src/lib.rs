//! The web console: read-only, rendered on the server, and built on the same queries as the CLI.
//!
//! Much of its content comes from machines that may be compromised. Templates escape every value, and the pages contain
//! no script and may load nothing except the style sheet and the icon.

mod auth;
mod console;

use std::sync::Arc;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    http::{HeaderName, HeaderValue, header::CONTENT_TYPE},
    middleware,
    response::Response,
    routing::get,
};
use skep_query::QueryService;
use skep_shared::tables::ProfileTtls;

use self::console::{assets, list_upload::MAX_UPLOAD_BYTES, page::PageError, screens, state::Console};
pub use self::{
    auth::SignIn,
    console::{commands::Commands, report::report_file},
};

const SECURITY_HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

/// Builds the console's router. Every path except the two static assets requires a session.
pub fn router(query_service: QueryService, ttls: ProfileTtls, sign_in: SignIn, commands: Commands) -> Router {
    let authenticated_routes = Router::new()
        .route("/", get(screens::check::show_page).post(screens::check::upload_list))
        .route("/check.csv", get(screens::check::show_page))
        .route("/report", get(screens::report::show_page))
        .route("/report.html", get(screens::report::download_file))
        .route("/machine", get(screens::machine::show_page))
        .route("/run", get(screens::run::show_page))
        .route("/package", get(screens::package::show_page))
        .route("/machines", get(screens::coverage::show_page))
        .route("/inventory", get(screens::inventory::show_page))
        .route("/coverage", get(screens::coverage::show_page))
        .route("/findings", get(screens::findings::show_page))
        .fallback(async || PageError::NotFound("There is no such page.".into()))
        .layer(DefaultBodyLimit::max(MAX_UPLOAD_BYTES))
        .layer(middleware::from_fn_with_state(Arc::new(sign_in), auth::require_session))
        .with_state(Arc::new(Console::new(query_service, ttls, commands)));
    Router::new()
        .route("/style.css", get(async || ([(CONTENT_TYPE, "text/css")], assets::STYLE_SHEET)))
        .route("/icon.svg", get(async || ([(CONTENT_TYPE, "image/svg+xml")], assets::ICON)))
        .merge(authenticated_routes)
        .layer(middleware::map_response(add_security_headers))
}

async fn add_security_headers(mut response: Response) -> Response {
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().insert(HeaderName::from_static(name), HeaderValue::from_static(value));
    }
    response
}

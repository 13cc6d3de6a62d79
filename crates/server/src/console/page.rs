//! Renders a template as a response, and an error as the error page.
//!
//! All HTML goes through [`render_html`], so no unprintable character reaches the browser.

use askama::Template;
use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use skep_output::messages::format_query_error;
use skep_query::QueryError;
use skep_shared::text::{escape_unprintable, is_unprintable};
use skep_store::Context;

pub type PageResult<T = Response> = Result<T, PageError>;

pub enum PageError {
    /// The request has no valid session cookie.
    Unauthenticated,
    /// The sign-in link's token is not that of this server process.
    InvalidToken,
    NotFound(String),
    InvalidInput(String),
    Store(skep_store::Error),
}

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage {
    title: &'static str,
    message: String,
}

pub fn render_page(template: &impl Template) -> PageResult {
    Ok(Html(render_html(template)?).into_response())
}

/// Renders `template`, and escapes the characters that would reorder or hide text, as the CLI does in a terminal.
pub fn render_html(template: &impl Template) -> skep_store::Result<String> {
    let html = template.render().context("render the page")?;
    let needs_escaping = |character: char| is_unprintable(character) && !character.is_ascii_whitespace();
    if !html.contains(needs_escaping) {
        return Ok(html);
    }
    let mut escaped_html = String::with_capacity(html.len());
    for character in html.chars() {
        if needs_escaping(character) {
            escaped_html.push_str(&escape_unprintable(&character.to_string()));
        } else {
            escaped_html.push(character);
        }
    }
    Ok(escaped_html)
}

impl PageError {
    pub fn invalid_input(cause: impl ToString) -> Self {
        Self::InvalidInput(cause.to_string())
    }
}

impl From<skep_store::Error> for PageError {
    fn from(error: skep_store::Error) -> Self {
        match error {
            skep_store::Error::InvalidRequest(message) => Self::InvalidInput(message),
            error => Self::Store(error),
        }
    }
}

impl From<QueryError> for PageError {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::Store(error) => error.into(),
            error => Self::InvalidInput(format_query_error(&error)),
        }
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        let (status, title, message) = match self {
            Self::Unauthenticated => (
                StatusCode::UNAUTHORIZED,
                "Sign in first",
                "Open the link that skep serve printed when it started. It will bring you back here.".into(),
            ),
            Self::InvalidToken => (
                StatusCode::UNAUTHORIZED,
                "That sign-in link has expired",
                "A link lasts only until its server stops. Open the one that skep serve printed when it last started."
                    .into(),
            ),
            Self::NotFound(message) => (StatusCode::NOT_FOUND, "Not found", message),
            Self::InvalidInput(message) => (StatusCode::BAD_REQUEST, "Nothing was checked", message),
            Self::Store(error) => {
                (StatusCode::SERVICE_UNAVAILABLE, "The store failed, so there is no answer", error.to_string())
            }
        };
        (status, render_page(&ErrorPage { title, message }).unwrap_or_default()).into_response()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rejected_query_is_a_bad_request() {
        assert_eq!(PageError::from(QueryError::NoTeams).into_response().status(), StatusCode::BAD_REQUEST);
    }

    #[test]
    fn markup_and_unprintable_characters_are_escaped() {
        let html = render_html(&ErrorPage { title: "Title", message: "<script>\u{202e}".into() }).unwrap();

        assert!(!html.contains("<script>"));
        assert!(!html.contains('\u{202e}'));
    }
}

//! Parses a request's method and URL. Nothing here is authenticated yet.

use http::{Method, request::Parts};
use percent_encoding::percent_decode_str;
use skep_shared::EndpointId;

use crate::{protocol::INGEST_PATH, response::RequestError};

pub(crate) struct Route {
    /// The device that the path names, or `None` if the sender claims to have the fleet key.
    pub device_id: Option<EndpointId>,
    /// `None` if the request posts a batch.
    pub rescan_poll: Option<RescanPoll>,
}

/// An agent's `GET ...?device=ID&done=N`.
pub(crate) struct RescanPoll {
    pub endpoint_id: EndpointId,
    /// The decision number of the last rescan request that the agent completed.
    pub completed_number: u64,
}

impl Route {
    pub fn parse(request: &Parts) -> Result<Self, RequestError> {
        let device_id = parse_device_id(request.uri.path())?;
        let rescan_poll = match request.method {
            Method::POST => None,
            Method::GET => Some(request.uri.query().and_then(parse_rescan_poll).ok_or(RequestError::MethodNotAllowed)?),
            _ => return Err(RequestError::MethodNotAllowed),
        };
        Ok(Self { device_id, rescan_poll })
    }
}

fn parse_device_id(path: &str) -> Result<Option<EndpointId>, RequestError> {
    let suffix = path.strip_prefix(INGEST_PATH).ok_or(RequestError::NotFound)?.trim_end_matches('/');
    if suffix.is_empty() {
        return Ok(None);
    }
    let encoded_id = suffix.strip_prefix('/').ok_or(RequestError::NotFound)?;
    let decoded_id = percent_decode_str(encoded_id).decode_utf8().map_err(|_| RequestError::NotFound)?;
    let device_id = EndpointId::from_device_id(&decoded_id).ok_or(RequestError::NotFound)?;
    Ok(Some(device_id))
}

fn parse_rescan_poll(query: &str) -> Option<RescanPoll> {
    let find_parameter =
        |name| form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value);
    Some(RescanPoll {
        endpoint_id: EndpointId::from_device_id(&find_parameter("device")?)?,
        completed_number: find_parameter("done")?.parse().ok()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::format_device_url;

    fn parse_route(method: Method, url: &str) -> Result<Route, RequestError> {
        let (request, ()) = http::Request::builder().method(method).uri(url).body(()).unwrap().into_parts();
        Route::parse(&request)
    }

    #[test]
    fn device_url_round_trips() {
        let device_id = EndpointId::from_device_id("dev 1/é").unwrap();
        let url = format_device_url("http://127.0.0.1/v1/ingest/", &device_id);
        assert_eq!(parse_route(Method::POST, &url).unwrap().device_id, Some(device_id));
    }

    #[test]
    fn other_paths_are_not_found() {
        for path in ["/", "/v1/ingestion", "/v1/ingest/%ff"] {
            assert!(matches!(parse_route(Method::POST, path), Err(RequestError::NotFound)), "{path}");
        }
    }

    #[test]
    fn get_with_both_parameters_is_a_rescan_poll() {
        let route = parse_route(Method::GET, "/v1/ingest?done=7&device=dev-1").unwrap();
        let poll = route.rescan_poll.unwrap();
        assert_eq!((route.device_id, &*poll.endpoint_id, poll.completed_number), (None, "dev-1", 7));
    }

    #[test]
    fn get_without_valid_parameters_is_not_allowed() {
        for url in ["/v1/ingest", "/v1/ingest?device=dev-1", "/v1/ingest?device=dev-1&done=x"] {
            assert!(matches!(parse_route(Method::GET, url), Err(RequestError::MethodNotAllowed)), "{url}");
        }
    }
}

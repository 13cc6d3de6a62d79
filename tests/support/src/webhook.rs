//! A mock webhook on loopback that records the alerts it accepts.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::http::StatusCode;
use serde_json::Value;

use crate::command::TestCli;

/// Maps a message to the HTTP status of the response, or to `None` to never respond.
type ResponsePolicy = Box<dyn FnMut(&str) -> Option<u16> + Send>;

pub struct MockWebhook {
    state: Arc<Mutex<MockWebhookState>>,
    _runtime: tokio::runtime::Runtime,
}

struct MockWebhookState {
    accepted_messages: Vec<String>,
    request_count: usize,
    response_policy: ResponsePolicy,
}

impl MockWebhook {
    /// Starts a webhook that accepts every message, and registers it as the text destination `webhook`.
    pub fn start_text(cli: &TestCli) -> Self {
        Self::start_and_register(cli, &["alerts", "add", "webhook"])
    }

    /// Starts a webhook that accepts every message, and registers it as the JSON destination `siem`.
    pub fn start_json(cli: &TestCli) -> Self {
        Self::start_and_register(cli, &["alerts", "add", "--json", "siem"])
    }

    fn start_and_register(cli: &TestCli, command: &[&str]) -> Self {
        let state = Arc::new(Mutex::new(MockWebhookState {
            accepted_messages: Vec::new(),
            request_count: 0,
            response_policy: Box::new(|_| Some(200)),
        }));
        let handler_state = state.clone();
        let handler = move |body: String| async move {
            let json: Value = serde_json::from_str(&body).unwrap();
            let status = handler_state.lock().unwrap().handle_message(json["text"].as_str().unwrap_or(&body));
            if status.is_none() {
                tokio::time::sleep(Duration::from_secs(600)).await;
            }
            (StatusCode::from_u16(status.unwrap_or(500)).unwrap(), [("retry-after", "0")])
        };
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/secret-path", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        cli.run(&[command, &[&url]].concat()).assert_exit_code(0);
        let webhook = Self { state, _runtime: runtime };
        assert_eq!(webhook.take_messages().len(), 1, "adding a destination sends one test message");
        webhook
    }

    pub fn set_response_policy(&self, policy: impl FnMut(&str) -> Option<u16> + Send + 'static) {
        self.state.lock().unwrap().response_policy = Box::new(policy);
    }

    /// Returns the messages accepted since the last call: the `text` field if there is one, or else the body.
    pub fn take_messages(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().accepted_messages)
    }

    pub fn take_json_messages(&self) -> Vec<Value> {
        self.take_messages().iter().map(|body| serde_json::from_str(body).unwrap()).collect()
    }

    pub fn request_count(&self) -> usize {
        self.state.lock().unwrap().request_count
    }
}

impl MockWebhookState {
    fn handle_message(&mut self, text: &str) -> Option<u16> {
        self.request_count += 1;
        let status = (self.response_policy)(text);
        if status == Some(200) {
            self.accepted_messages.push(text.into());
        }
        status
    }
}

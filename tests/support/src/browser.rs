//! Headless Chromium, driven through `chromedriver`.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use reqwest::Method;
use serde_json::{Value, json};

/// These flags restrict the browser to loopback.
const CHROMIUM_FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub struct Browser {
    driver: Child,
    session_url: String,
    runtime: tokio::runtime::Runtime,
}

impl Browser {
    pub fn start() -> Self {
        let driver = Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).spawn();
        let mut driver = driver.expect("chromedriver must be on PATH; run these tests with scripts/test");
        let mut lines = BufReader::new(driver.stdout.take().unwrap()).lines().map_while(Result::ok);
        let port = lines
            .find_map(|line| {
                let (_, port) = line.split_once("successfully on port ")?;
                Some(port.trim_end_matches('.').to_owned())
            })
            .unwrap();
        // Keep draining the pipe, so that the driver never blocks on it.
        std::thread::spawn(|| lines.count());

        let is_root = Command::new("id").arg("-u").output().unwrap().stdout == b"0\n";
        let mut flags = CHROMIUM_FLAGS.to_vec();
        if is_root {
            flags.push("--no-sandbox");
        }
        let options = json!({
            "goog:chromeOptions": {"args": flags},
            "goog:loggingPrefs": {"browser": "ALL"},
            "timeouts": {"implicit": 10_000},
        });
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let mut browser = Self { driver, session_url: format!("http://127.0.0.1:{port}/session"), runtime };
        let session = browser.post_command("", json!({"capabilities": {"alwaysMatch": options}}));
        browser.session_url += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    pub fn open_url(&self, url: &str) {
        self.post_command("/url", json!({"url": url}));
    }

    pub fn get_current_url(&self) -> String {
        self.execute_script("return location.href").as_str().unwrap().into()
    }

    /// Clicks the element that matches `selector`, and waits for the next page to load.
    pub fn click_and_wait(&self, selector: &str) {
        self.wait_for_navigation(|| {
            self.post_command(&format!("{}/click", self.find_element(selector)), json!({}));
        });
    }

    pub fn type_into(&self, selector: &str, text: &str) {
        self.post_command(&format!("{}/value", self.find_element(selector)), json!({"text": text}));
    }

    /// Types `text`, presses Enter, and waits for the next page to load.
    pub fn type_and_submit(&self, selector: &str, text: &str) {
        self.wait_for_navigation(|| self.type_into(selector, &format!("{text}\u{e007}")));
    }

    /// Returns the text of each element that matches the CSS `selector`, with whitespace collapsed.
    pub fn get_element_texts(&self, selector: &str) -> Vec<String> {
        let script = format!(
            "return [...document.querySelectorAll({})].map(node => node.textContent.replace(/\\s+/g, ' ').trim())",
            json!(selector)
        );
        serde_json::from_value(self.execute_script(&script)).unwrap()
    }

    pub fn set_viewport_width(&self, width: u32) {
        let metrics = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.post_command("/goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": metrics}));
    }

    /// Returns the browser log entries since the last call. They include Content Security Policy violations.
    pub fn take_log_entries(&self) -> Vec<Value> {
        serde_json::from_value(self.post_command("/se/log", json!({"type": "browser"}))).unwrap()
    }

    pub fn execute_script(&self, script: &str) -> Value {
        self.post_command("/execute/sync", json!({"script": script, "args": []}))
    }

    fn wait_for_navigation(&self, navigate: impl FnOnce()) {
        self.execute_script("window.isPreviousPage = true");
        navigate();
        crate::command::wait_until("the next page loads", || {
            self.execute_script("return !window.isPreviousPage && document.readyState") == "complete"
        });
    }

    fn find_element(&self, selector: &str) -> String {
        let element = self.post_command("/element", json!({"using": "css selector", "value": selector}));
        format!("/element/{}", element.as_object().unwrap().values().next().unwrap().as_str().unwrap())
    }

    fn post_command(&self, path: &str, body: Value) -> Value {
        let response = self.send_request(Method::POST, path, &body).unwrap();
        assert!(response["error"].is_null(), "{path} {body}: {}", response["message"]);
        response
    }

    fn send_request(&self, method: Method, path: &str, body: &Value) -> reqwest::Result<Value> {
        self.runtime.block_on(async {
            let request = crate::http::create_http_client()
                .request(method, format!("{}{path}", self.session_url))
                .body(body.to_string());
            let response_body = request.send().await?.bytes().await?;
            let mut response: Value = serde_json::from_slice(&response_body).unwrap_or_default();
            Ok(response["value"].take())
        })
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.send_request(Method::DELETE, "", &json!({})).ok();
        self.driver.kill().and_then(|()| self.driver.wait()).ok();
    }
}

//! Tests that stalled clients neither block scanners nor prevent the server from stopping.

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use skep_test_support::{
    command::{ServerProcess, wait_until},
    http::PostRequest,
    scan_builder::ScanBuilder,
};

use crate::harness::{
    fixtures::{FLEET_KEY, create_cli_with_fleet_key},
    uploads::send_request,
};

fn connect_and_stall(server: &ServerProcess, request_prefix: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    // The write fails if the server has already evicted the connection.
    stream.write_all(request_prefix).ok();
    stream
}

fn build_partial_post(header: &str, body_length: usize) -> Vec<u8> {
    let request_head = format!("POST /v1/ingest HTTP/1.1\r\nHost: x\r\n{header}Content-Length: {}\r\n\r\n", 16 << 20);
    [request_head.into_bytes(), vec![b' '; body_length]].concat()
}

#[test]
fn stalled_unauthenticated_clients_do_not_block_a_scanner() {
    let skep = create_cli_with_fleet_key();
    let invalid_signature = format!("X-Inventory-Signature: sha256={}\r\n", "0".repeat(64));
    let cases = [
        (64, build_partial_post("", 1)),
        (64, build_partial_post(&invalid_signature, 1)),
        (9, build_partial_post(&invalid_signature, (16 << 20) - 1)),
        (600, Vec::new()),
    ];
    for (client_count, request_prefix) in cases {
        // On a busy machine the stalled clients can time out first, which proves nothing, so that attempt is repeated.
        wait_until("a scanner is served while the last stalled client is still connected", || {
            let server = skep.start_server();
            let mut stalled_clients: Vec<_> =
                (0..client_count).map(|_| connect_and_stall(&server, &request_prefix)).collect();
            let post =
                PostRequest::new(&format!("{}/v1/ingest", server.url), ScanBuilder::at_hour(1, &["a@1"]).to_ndjson());
            assert_eq!(send_request(post.with_signature(FLEET_KEY, 0)), 202);

            let last_client = stalled_clients.last_mut().unwrap();
            last_client.set_nonblocking(true).unwrap();
            last_client.read(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
        });
    }
}

#[test]
fn idle_connections_are_closed() {
    let skep = create_cli_with_fleet_key();
    let server = skep.start_server();
    let prefixes = ["", "GET / HTT", "GET /style.css HTTP/1.1\r\nHost: x\r\n\r\n"];
    for mut stream in prefixes.map(|prefix| connect_and_stall(&server, prefix.as_bytes())) {
        // The timeout prevents a hang if the server never closes the connection.
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
}

#[test]
fn partial_requests_do_not_prevent_shutdown() {
    let skep = create_cli_with_fleet_key();
    let mut server = skep.start_server();
    let _stalled_clients = [
        connect_and_stall(&server, b"POST /v1/ingest HTTP/1.1\r\nHo"),
        connect_and_stall(&server, &build_partial_post("", 1)),
    ];
    assert_eq!(send_request(PostRequest::new(&format!("{}/v1/ingest", server.url), "")), 401);
    assert!(server.terminate().success());
}

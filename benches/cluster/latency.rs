//! A TCP relay that makes the API server seem far away. TLS passes through it, so handshakes cost
//! what they would.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

/// Returns the URL at which `server` answers after `round_trip`. The relay lasts as long as the
/// process.
pub fn relay(server: &str, round_trip: Duration) -> String {
    let server = server.trim_start_matches("https://").to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let upstream = TcpStream::connect(&server).unwrap();
            // On loopback TCP's own handshake is free, so the first bytes wait for it.
            let connected = Instant::now() + round_trip;
            delay(
                client.try_clone().unwrap(),
                upstream.try_clone().unwrap(),
                connected,
                round_trip / 2,
            );
            delay(upstream, client, connected, round_trip / 2);
        }
    });
    url
}

/// Reads on while earlier bytes are in flight, so that the delay does not limit the bandwidth.
fn delay(mut from: TcpStream, mut to: TcpStream, connected: Instant, one_way: Duration) {
    let (send, in_flight) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 256 * 1024];
        while let Ok(count @ 1..) = from.read(&mut buffer)
            && send
                .send((
                    Instant::now().max(connected) + one_way,
                    buffer[..count].to_vec(),
                ))
                .is_ok()
        {}
    });
    thread::spawn(move || {
        to.set_nodelay(true)?;
        for (due, bytes) in in_flight {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)?;
        }
        to.shutdown(Shutdown::Write)
    });
}

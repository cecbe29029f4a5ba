//! An HTTP and SOCKS5 proxy that notes what it is asked for. Whatever that is, it leads to one port
//! on loopback.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use base64::prelude::*;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

/// The user name for which the proxy refuses a tunnel.
pub const BANNED: &str = "banned";

type Log = Arc<Mutex<BTreeSet<String>>>;

pub struct Proxy {
    pub address: SocketAddr,
    log: Log,
    _runtime: Runtime,
}

impl Proxy {
    pub fn to(port: u16) -> Self {
        Self::new(port, None)
    }

    pub fn new(port: u16, tls: Option<rustls::ServerConfig>) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_io()
            .build()
            .unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, log) = (listener.local_addr().unwrap(), Log::default());
        let (acceptor, shared) = (
            tls.map(|config| TlsAcceptor::from(Arc::new(config))),
            log.clone(),
        );
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (acceptor, log) = (acceptor.clone(), shared.clone());
                tokio::spawn(async move {
                    stream.set_nodelay(true)?;
                    match acceptor {
                        None => serve(BufReader::new(stream), port, &log).await,
                        Some(acceptor) => {
                            serve(BufReader::new(acceptor.accept(stream).await?), port, &log).await
                        }
                    }
                });
            }
        });
        Self {
            address,
            log,
            _runtime: runtime,
        }
    }

    /// What was asked for since the last call, each once: `METHOD host:port`, then ` as
    /// user:password` if given.
    pub fn take_log(&self) -> Vec<String> {
        std::mem::take(&mut *self.log.lock().unwrap())
            .into_iter()
            .collect()
    }
}

trait Stream: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

async fn serve(mut client: BufReader<impl Stream>, port: u16, log: &Log) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    server.set_nodelay(true)?;
    let (asked, login) = match client.fill_buf().await?.first() {
        None => return Ok(()),
        Some(5) => greet_socks(&mut client).await?,
        Some(_) => greet_http(&mut client, &mut server).await?,
    };
    log.lock()
        .unwrap()
        .insert(login.map_or(asked.clone(), |login| format!("{asked} as {login}")));
    tokio::io::copy_bidirectional(&mut client, &mut server)
        .await
        .map(drop)
}

async fn greet_http(
    client: &mut BufReader<impl Stream>,
    server: &mut TcpStream,
) -> io::Result<(String, Option<String>)> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
    let login = head.lines().find_map(|line| {
        let (_, value) = line
            .split_once(": Basic ")
            .filter(|(name, _)| name.eq_ignore_ascii_case("proxy-authorization"))?;
        String::from_utf8(BASE64_STANDARD.decode(value).ok()?).ok()
    });
    let target = head.split(' ').nth(1).unwrap_or_default();
    if login
        .as_ref()
        .is_some_and(|login| login.starts_with(BANNED))
    {
        client
            .write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
            .await?;
        Err(io::ErrorKind::PermissionDenied.into())
    } else if head.starts_with("CONNECT ") {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        Ok((format!("CONNECT {target}"), login))
    } else {
        server.write_all(head.as_bytes()).await?;
        Ok((
            format!("FORWARD {}", target.split('/').nth(2).unwrap_or(target)),
            login,
        ))
    }
}

/// RFC 1928 and RFC 1929, for a target that is given by name.
async fn greet_socks(client: &mut BufReader<impl Stream>) -> io::Result<(String, Option<String>)> {
    const WITH_PASSWORD: u8 = 2;
    client.read_u8().await?;
    let mut login = None;
    if counted(client).await?.contains(char::from(WITH_PASSWORD)) {
        client.write_all(&[5, WITH_PASSWORD]).await?;
        client.read_u8().await?;
        login = Some(format!(
            "{}:{}",
            counted(client).await?,
            counted(client).await?
        ));
        client.write_all(&[1, 0]).await?;
    } else {
        client.write_all(&[5, 0]).await?;
    }
    client.read_exact(&mut [0; 4]).await?;
    let target = format!("{}:{}", counted(client).await?, client.read_u16().await?);
    client.write_all(&[5, 0, 0, 1, 127, 0, 0, 1, 0, 0]).await?;
    Ok((format!("SOCKS {target}"), login))
}

async fn counted(client: &mut impl Stream) -> io::Result<String> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

//! Reads a controller's log, and keeps the few lines that a report may quote: the last ones that
//! mention the stuck object, or the last ones before a container crashed.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::core::subresource::LogParams;
use kube::core::{Request, Resource as _};

use super::Cluster;
use super::request::unbuildable;
use crate::snapshot::{Failure, Log};
use crate::text::{clip, masked};

const SEARCHED_LINES: usize = 500;
const MOST_BYTES: usize = 512 << 10;
const KEPT_LINES: usize = 3;
const TIMEOUT: Duration = Duration::from_secs(3);

impl Cluster {
    /// Returns the lines oldest first, with credentials masked and long lines cut.
    pub(super) async fn log(&self, log: &Log) -> Result<Vec<String>, Failure> {
        let lines = if log.naming.is_some() {
            SEARCHED_LINES
        } else {
            KEPT_LINES
        };
        let params = LogParams {
            container: Some(log.container.to_string()),
            tail_lines: Some(lines as i64),
            limit_bytes: Some(MOST_BYTES as i64),
            previous: log.naming.is_none(),
            ..LogParams::default()
        };
        let request =
            Request::new(Pod::url_path(&(), Some(&log.namespace))).logs(&log.pod, &params);
        let read = async {
            self.read(request.map_err(unbuildable)?, "*/*")
                .await?
                .up_to(MOST_BYTES)
                .await
        };
        let bytes = tokio::time::timeout(TIMEOUT, read)
            .await
            .map_err(|_| Failure::new(format!("no answer within {TIMEOUT:?}")))??;
        let text = String::from_utf8_lossy(&bytes);
        let wanted = |line: &&str| {
            !line.trim().is_empty()
                && log
                    .naming
                    .as_deref()
                    .is_none_or(|name| mentions(line, name))
        };
        let mut kept: Vec<String> = text
            .lines()
            .rev()
            .filter(wanted)
            .take(KEPT_LINES)
            .map(|line| clip(&masked(line), 400))
            .collect();
        kept.reverse();
        Ok(kept)
    }
}

/// Whether the line has `name` as a whole word: a line about `orders-archive` does not mention
/// `orders`.
fn mentions(line: &str, name: &str) -> bool {
    let in_name = |character: char| character.is_alphanumeric() || character == '-';
    line.match_indices(name).any(|(start, _)| {
        !line[..start].ends_with(in_name) && !line[start + name.len()..].starts_with(in_name)
    })
}

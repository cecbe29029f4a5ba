//! Reads a controller's log, and keeps the few lines that a report may quote: the last ones that
//! mention the stuck object, or the last ones before a container crashed.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::core::subresource::LogParams;
use kube::core::{Request, Resource as _};

use super::Cluster;
use super::request::unbuildable;
use crate::snapshot::{Failure, Log};
use crate::text::{clip_middle, has_name, masked};

const SEARCHED_LINES: usize = 500;
const MOST_BYTES: usize = 512 << 10;
/// More than a report quotes, since some are repeats or about a namesake in another namespace.
const KEPT_LINES: usize = 12;
const LINES_BEFORE_A_CRASH: usize = 3;
const LONGEST_LINE: usize = 4000;
const TIMEOUT: Duration = Duration::from_secs(3);

impl Cluster {
    /// Returns the lines oldest first, with credentials masked and long lines cut.
    pub(super) async fn log(&self, log: &Log) -> Result<Vec<String>, Failure> {
        let lines = if log.naming.is_some() {
            SEARCHED_LINES
        } else {
            LINES_BEFORE_A_CRASH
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
                    .is_none_or(|name| has_name(line, name) || is_denied_its_lease(line))
        };
        let mut kept: Vec<String> = text
            .lines()
            .rev()
            .filter(wanted)
            .take(KEPT_LINES)
            .map(|line| clip_middle(&masked(line), LONGEST_LINE))
            .collect();
        kept.reverse();
        Ok(kept)
    }
}

/// Whether the line says that the controller may not read or renew its Lease. Such a controller
/// waits to become the leader, and never mentions any object.
fn is_denied_its_lease(line: &str) -> bool {
    line.contains("leases.coordination.k8s.io") && line.contains("forbidden")
}

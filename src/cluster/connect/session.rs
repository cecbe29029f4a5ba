//! Keeps the credentials in use, and renews them when they expire or get a 401.
//!
//! If a token expires while 32 requests are running, the credential plugin runs once, and all 32
//! requests share its result.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::Mutex;

use super::SendError;
use super::credentials::{CredentialSource, Credentials};
use super::dial::{Client, ServerRoute};

/// One set of credentials, and the pool of connections that goes with it.
pub struct Session {
    pub credentials: Credentials,
    pub client: Client,
}

/// Hands out the current session, and replaces it when its credentials are stale.
pub struct Sessions {
    source: CredentialSource,
    route: ServerRoute,
    state: Mutex<SessionState>,
}

struct SessionState {
    session: Arc<Session>,
    /// When the last renewal finished, and how it went.
    last_renewal: Option<(Instant, Result<(), SendError>)>,
}

impl Sessions {
    pub async fn start(source: CredentialSource, route: ServerRoute) -> anyhow::Result<Self> {
        let credentials = source.obtain().await?;
        let session = Arc::new(Session {
            client: route.client(credentials.identity.as_ref()),
            credentials,
        });
        Ok(Self {
            source,
            route,
            state: Mutex::new(SessionState {
                session,
                last_renewal: None,
            }),
        })
    }

    /// The session for a new request, renewed first if its credentials have expired.
    pub async fn current(&self) -> Result<Arc<Session>, SendError> {
        self.renewed_if(|session| session.credentials.have_expired())
            .await
    }

    /// Renews the session that got a 401. `None` if the credentials are still the same, so that
    /// sending the request again is pointless.
    pub async fn after_refusal_of(
        &self,
        refused: &Session,
    ) -> Result<Option<Arc<Session>>, SendError> {
        let session = self
            .renewed_if(|session| std::ptr::eq(session, refused))
            .await?;
        Ok(session
            .credentials
            .differ_from(&refused.credentials)
            .then_some(session))
    }

    async fn renewed_if(
        &self,
        is_stale: impl Fn(&Session) -> bool,
    ) -> Result<Arc<Session>, SendError> {
        let asked = Instant::now();
        let mut state = self.state.lock().await;
        if !is_stale(&state.session) {
            return Ok(state.session.clone());
        }
        // A request that waited for the lock during a renewal shares its outcome, so that a failing
        // plugin does not run once for each request.
        let outcome = match &state.last_renewal {
            Some((finished, outcome)) if *finished > asked => outcome.clone(),
            _ => {
                let outcome = self
                    .successor(&state.session)
                    .await
                    .map(|session| state.session = Arc::new(session));
                state.last_renewal = Some((Instant::now(), outcome.clone()));
                outcome
            }
        };
        outcome.map(|()| state.session.clone())
    }

    async fn successor(&self, old: &Session) -> Result<Session, SendError> {
        let credentials = self
            .source
            .renew(&old.credentials)
            .await
            .map_err(|error| SendError::renewal(&error))?;
        // A client certificate is presented when a connection is opened, so a new one needs new
        // connections.
        let client = if credentials.identity == old.credentials.identity {
            old.client.clone()
        } else {
            self.route.client(credentials.identity.as_ref())
        };
        Ok(Session {
            credentials,
            client,
        })
    }
}

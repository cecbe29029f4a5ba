//! The credentials in use and the connections made with them, renewed once however many requests
//! are waiting.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::Mutex;

use super::SendError;
use super::credentials::{CredentialSource, Credentials};
use super::dial::{Client, ServerRoute};

pub struct Session {
    pub credentials: Credentials,
    pub client: Client,
}

pub struct Sessions {
    source: CredentialSource,
    route: ServerRoute,
    state: Mutex<SessionState>,
}

struct SessionState {
    session: Arc<Session>,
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

    pub async fn current(&self) -> Result<Arc<Session>, SendError> {
        self.renewed_if(|session| session.credentials.have_expired())
            .await
    }

    /// A session with other credentials than those that drew a 401, if the source has any.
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
        // Whoever waited through a renewal shares its outcome, so that a failing plugin does not
        // run once for each.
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
        // A certificate belongs to the connection, so a new one needs new connections.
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

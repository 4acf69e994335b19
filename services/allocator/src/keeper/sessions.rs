//! Controllers' sessions: at most one a manager, so that a new one fences all before it.

use std::collections::HashMap;

use cadastre_api::{Refusal, v1::Reason};
use cadastre_ledger::Name;
use tokio::sync::oneshot;

use super::random_id;

#[derive(Default)]
pub struct Sessions(HashMap<Name, Session>);

struct Session {
    /// `<random>.<holder>`, so that an ended session still tells whose it was.
    token: String,
    observe: bool,
    /// Tells the stream why it ends, and is closed when the stream has gone.
    end: oneshot::Sender<Refusal>,
}

fn holder(token: &str) -> Option<&str> {
    token.split_once('.').map(|(_, holder)| holder)
}

pub fn expired() -> Refusal {
    Refusal::new(
        Reason::SessionExpired,
        "the session has ended; open another, and adopt before allocating",
    )
}

/// Why the session `token` is over, now that `current` is its manager's.
fn ended_by(token: &str, current: &str) -> Refusal {
    if holder(token) == holder(current) {
        return expired();
    }
    Refusal::new(Reason::SessionSuperseded, "another process has opened a session for this manager")
}

impl Sessions {
    fn live(&self, manager: &str) -> Option<&Session> {
        self.0.get(manager).filter(|session| !session.end.is_closed())
    }

    /// Returns the token, and the receiver whose life is the session's.
    pub fn open(
        &mut self,
        manager: &str,
        holder: &str,
        observe: bool,
    ) -> Result<(String, oneshot::Receiver<Refusal>), Refusal> {
        if observe && self.live(manager).is_some_and(|session| !session.observe) {
            let message =
                format!("{manager} is running in enforce mode, which an observer never displaces");
            return Err(Refusal::new(Reason::ObserveOnly, message));
        }
        self.0.retain(|_, session| !session.end.is_closed());
        let (token, (end, ended)) = (format!("{}.{holder}", random_id()), oneshot::channel());
        if let Some(old) =
            self.0.insert(manager.into(), Session { token: token.clone(), observe, end })
        {
            let _ = old.end.send(ended_by(&old.token, &token));
        }
        Ok((token, ended))
    }

    /// Refuses a write unless `token` is the manager's session and allows it.
    pub fn admit(&self, manager: &str, token: &str, grants: bool) -> Result<(), Refusal> {
        match self.live(manager) {
            // An observer that got in first after a reload has superseded nobody.
            Some(session) if session.token != token && session.observe => Err(expired()),
            Some(session) if session.token != token => Err(ended_by(token, &session.token)),
            Some(session) if session.observe && grants => {
                Err(Refusal::new(Reason::ObserveOnly, "an observing session cannot allocate"))
            }
            Some(_) => Ok(()),
            None => Err(expired()),
        }
    }

    /// Ends the sessions of the managers that `matches` passes.
    pub fn end(&mut self, matches: impl Fn(&str) -> bool) {
        self.0.retain(|manager, _| !matches(manager));
    }

    /// Each manager that has one, and whether it only observes.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, bool)> {
        self.0
            .iter()
            .filter(|(_, it)| !it.end.is_closed())
            .map(|(manager, it)| (manager, it.observe))
    }
}

//! Asking one replica who has, and who had, the addresses that are in play.

use std::{cell::RefCell, convert::Infallible, time::Duration};

use cadastre_client::Client;
use cadastre_ledger::Time;
use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};

use crate::{
    answers::{Answer, Truth, now},
    clients::Clients,
};

const PAUSE: Duration = Duration::from_millis(40);

pub struct Questions<'a> {
    pub objects: &'a RefCell<Truth>,
    pub clients: &'a Clients,
    pub answers: &'a RefCell<Vec<Answer>>,
}

impl Questions<'_> {
    pub async fn ask(&self, replica: usize, client: Client, mut random: StdRng) -> Infallible {
        let began = now();
        loop {
            tokio::time::sleep(PAUSE).await;
            let Some(address) = self.some_address(&mut random) else { continue };
            let asked = now();
            let at = match random.random_range(0..3) {
                0 => None,
                1 => Some(random.random_range(began..=asked)),
                // What a wipe has not taken yet, or a trim.
                _ => Some(random.random_range(began.max(asked - 30_000)..=asked)),
            };
            // A replica that refuses has said nothing wrong.
            let block = address.parse().expect("an address");
            let Ok(said) = client.whois("", block, at.map(Time)).await else { continue };
            let unconfirmed = || said.unknowns.iter().flat_map(|it| &it.unconfirmed);
            let claims = said.paths.iter().flat_map(|path| &path.claims);
            let holders = claims
                .filter(|claim| unconfirmed().all(|it| it.key != claim.key))
                .map(|claim| (claim.key.manager.to_string(), claim.key.uid.to_string()))
                .collect();
            let (call, unknown) =
                ((asked, now()), said.unknowns.first().map(|it| it.cause.as_str()));
            self.answers.borrow_mut().push(Answer { replica, address, at, call, holders, unknown });
        }
    }

    /// One that somebody has held.
    fn some_address(&self, random: &mut StdRng) -> Option<String> {
        let addresses = match random.random_bool(0.2) {
            true => self.clients.some_addresses(random)?,
            false => self.objects.borrow().tenures.choose(random)?.addresses.clone(),
        };
        Some(addresses.choose(random)?.split(['/', '-']).next()?.into())
    }
}

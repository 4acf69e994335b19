//! One controller on the engine, with a real ledger, objects as JSON, and answers that come at once.

use std::{collections::BTreeMap, fmt::Debug, sync::Arc, time::Duration};

use cadastre_claims::{
    Call, Controller, Delegated, Delegations, Engine, Event, Finding, Key, Lean, Object, Opened,
    Reply, Role, Settings, Step,
};
use cadastre_ledger::{Adoption, Block, Ledger, Retention, Time};
use serde_json::{Value, json};

use crate::serve::serve;

/// More steps than any test needs to come to rest.
const MOST_STEPS: usize = 100_000;

/// The manager is `m`, and its space is `s`.
pub struct Fixture<C: Controller> {
    pub engine: Engine<C>,
    pub ledger: Ledger,
    pub objects: BTreeMap<Key, Value>,
    /// What each key's last turn found.
    pub findings: BTreeMap<Key, Vec<Finding>>,
    /// Gives a live read its related objects.
    pub related: fn(&C, &Key) -> C::Related,
    /// Hears what is delegated.
    pub delegated: fn(&C, &Delegated),
    /// While this is set, the API server refuses every grant and other write, but takes fences.
    pub refuses_writes: bool,
    pub now: Duration,
    controller: Arc<C>,
    settings: Settings,
    /// Makes a write, on an object that is null if it does not exist.
    apply: fn(&mut Value, C::Write),
    version: u64,
    trace: Vec<String>,
}

impl<C: Controller<Owner: Lean, Related: Default, Write: Debug>> Fixture<C> {
    pub fn new(
        controller: Arc<C>,
        role: Role,
        observe: bool,
        apply: fn(&mut Value, C::Write),
    ) -> Self {
        let settings = Settings {
            manager: "m".into(),
            space: "s".into(),
            kind: "Owner".into(),
            role,
            observe,
        };
        let mut engine = Engine::new(controller.clone(), settings.clone());
        engine.handle(Duration::ZERO, Event::Intact(true));
        Self {
            engine,
            ledger: Ledger::new(Retention::default(), Time(0)),
            objects: BTreeMap::new(),
            findings: BTreeMap::new(),
            related: |_, _| C::Related::default(),
            delegated: |_, _| {},
            refuses_writes: false,
            now: Duration::ZERO,
            controller,
            settings,
            apply,
            version: 0,
            trace: Vec::new(),
        }
    }

    /// Someone else writes the object at `key`, or with null deletes it.
    pub fn set(&mut self, key: &Key, mut object: Value) -> &mut Self {
        self.objects.remove(key);
        if !object.is_null() {
            self.version += 1;
            let metadata = &mut object["metadata"];
            (metadata["namespace"], metadata["name"]) = (json!(key.namespace), json!(key.name));
            metadata["resourceVersion"] = self.version.to_string().into();
            if metadata["uid"].is_null() {
                metadata["uid"] = key.to_string().into();
            }
            self.objects.insert(key.clone(), object);
        }
        self.tell(Event::Owner(key.clone(), self.get(key).map(Arc::new)))
    }

    /// Gives the ledger a claim that an earlier leader made. It must come before the first `settle`.
    pub fn claim(&mut self, key: &Key, uid: &str, blocks: Vec<Block>) -> &mut Self {
        let meta = cadastre_claims::Meta { uid: uid.into(), ..Default::default() };
        let (owner, space) = (self.settings.owner(key), self.settings.space.clone());
        let key = self.settings.claim_key(key, Some(&meta)).unwrap_or_default();
        self.ledger.adopt(&Adoption { key, space, owner, blocks }).expect("a sound claim");
        self
    }

    pub fn tell(&mut self, event: Event<C>) -> &mut Self {
        self.engine.handle(self.now, event);
        self
    }

    pub fn get(&self, key: &Key) -> Option<Object<C::Owner>> {
        Some(Object::decode(&self.objects.get(key)?.to_string()).expect("sound metadata"))
    }

    /// The reasons of the findings at `key`.
    pub fn reasons(&self, key: &Key) -> Vec<&'static str> {
        self.findings.get(key).into_iter().flatten().map(|finding| finding.reason).collect()
    }

    /// Runs for two seconds, which is enough to come to rest, and says which writes changed anything.
    pub fn settle(&mut self) -> String {
        let until = self.now + Duration::from_secs(2);
        for _ in 0..MOST_STEPS {
            match (self.engine.poll(self.now), self.engine.next_at().filter(|at| *at < until)) {
                (Some(step), _) => self.take(step),
                (None, Some(at)) => self.now = self.now.max(at),
                (None, None) => {
                    self.now = until;
                    return std::mem::take(&mut self.trace).join("; ");
                }
            }
        }
        panic!("it never comes to rest: {:?}", &self.trace[..self.trace.len().min(20)]);
    }

    fn take(&mut self, step: Step<C>) {
        let event = match step {
            Step::Call(session, call) => Event::Answered(session, self.call(&call)),
            Step::List(session) => {
                Event::Listed(session, self.objects.keys().map(|key| self.get(key)).collect())
            }
            Step::Read(key) => {
                let read = (self.get(&key), (self.related)(&self.controller, &key));
                Event::Read(key, Ok(read))
            }
            Step::Write(key, ..) if self.refuses_writes => {
                Event::Written(key, Err(cadastre_claims::ApiFailure::Refused("no".into())))
            }
            Step::Write(key, _, write) => {
                self.trace.push(format!("write {write:?}"));
                let mut object = self.objects.get(&key).cloned().unwrap_or_default();
                (self.apply)(&mut object, write);
                self.set(&key, object);
                Event::Written(key, Ok(()))
            }
            Step::Fence(key, ..) => {
                self.trace.push("fence".into());
                self.set(&key, self.objects[&key].clone());
                Event::Written(key, Ok(()))
            }
            Step::Delegated(delegated) => return (self.delegated)(&self.controller, &delegated),
            Step::Report(report) => {
                self.trace.extend(report.would_grant.first().map(|_| "would grant".into()));
                self.findings.extend(report.findings.map(|findings| (report.key, findings)));
                return;
            }
            _ => return,
        };
        self.tell(event);
    }

    fn call(&mut self, call: &Call) -> Reply {
        self.ledger.take_changes();
        let reply = serve(&mut self.ledger, "m", 0, call);
        if !self.ledger.take_changes().is_empty() {
            self.trace.extend(match call {
                Call::Adopt(all) => all.iter().map(|it| format!("adopt {:?}", it.blocks)).collect(),
                Call::Release(all) => {
                    all.iter().map(|it| format!("release {} {:?}", it.key.uid, it.blocks)).collect()
                }
                Call::Allocate(_) => vec!["allocate".into()],
                _ => Vec::new(),
            });
        }
        reply.unwrap_or(match call {
            Call::Open => Reply::Opened(Opened::default()),
            _ => Reply::Confirmed {
                needs_list: false,
                delegations: Delegations::of(self.ledger.parents_of("m")),
            },
        })
    }
}

//! What befalls whole processes, and how they come back.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use cadastre_claims::{Engine, Event, Key, Settings};
use cadastre_ledger::{Clock, Time};
use rand::{RngExt, seq::IteratorRandom};

use crate::{
    allocator::{Leader, Store},
    cluster::{Change, Draft, Origin, Stored},
    controllers::{Model, SHAPES, SPACE, Shape},
    scenario::{Bug, Fault, Millis},
    world::{Action, EPOCH, Process, Verb, Watch, World},
};

/// Longer than any create can be on its way.
const WRITE_GRACE: Duration = Duration::from_secs(9);
const SWEEP_PERIOD: Millis = 10_000;
const HOUR: Millis = 3_600_000;

impl World {
    /// A replica wins its Lease.
    pub fn start(&mut self, shape: Shape) {
        self.is_starting[shape as usize] = false;
        let grace = if self.bug == Some(Bug::NoWriteGrace) { Duration::ZERO } else { WRITE_GRACE };
        let (manager, role) = (shape.manager().into(), shape.role(grace));
        let settings =
            Settings { manager, space: SPACE.into(), kind: "Owner".into(), role, observe: false };
        let (id, model) = (self.number() as u32, Arc::new(Model::new(shape)));
        let process = Process {
            shape,
            engine: Engine::new(model.clone(), settings),
            model,
            timer: None,
            watch: Watch::default(),
            replica: self.random.random_range(0..2),
            session: 0,
            opened_at: 0,
            has_allocated: false,
        };
        self.processes.insert(id, process);
        self.after(0, Action::Relist(id));
        self.after(SWEEP_PERIOD, Action::Sweep(id));
    }

    pub fn break_watch(&mut self, id: u32, behind: Millis) {
        let Some(process) = self.processes.get_mut(&id).filter(|it| it.watch.is_intact) else {
            return;
        };
        let watch = &mut process.watch;
        (watch.is_intact, watch.generation, watch.busy_until) = (false, watch.generation + 1, 0);
        self.blind.extend(watch.missed_at.take().map(|from| (process.shape, from, self.now)));
        let behind = Event::Behind(Duration::from_millis(behind as u64));
        process.engine.handle(Duration::from_millis(self.now as u64), behind);
        self.deliver(id, Some(Event::Intact(false)));
        let delay = self.between(10, 1000);
        self.after(delay, Action::Relist(id));
    }

    pub fn relist(&mut self, id: u32) {
        if self.now < self.api_down_until {
            return self.after(self.api_down_until - self.now, Action::Relist(id));
        }
        let number = self.number();
        let Some(process) = self.processes.get_mut(&id) else { return };
        (process.watch.is_intact, process.watch.seen, process.watch.stall) = (true, number, (0, 0));
        process.watch.busy_until = 0;
        let (objects, tenants) =
            (&self.cluster.objects[process.shape as usize], &self.cluster.tenants);
        let keys: BTreeSet<&Key> = objects.keys().chain(process.watch.shown.keys()).collect();
        let owner =
            |key: &Key| Change::Owner(key.clone(), objects.get(key).map(|it| it.object.clone()));
        let mut changes: Vec<Change> = keys.into_iter().map(owner).collect();
        if process.shape == Shape::Slices {
            let known = process.model.tenants();
            let keys = tenants.keys().chain(known.keys());
            changes.extend(keys.map(|key| Change::Tenant(key.clone(), tenants.get(key).copied())));
        }
        changes.into_iter().for_each(|change| self.show(id, change));
        self.deliver(id, Some(Event::Intact(true)));
    }

    pub fn sweep(&mut self, id: u32) {
        let Some(process) = self.processes.get(&id).filter(|_| self.bug != Some(Bug::NoSweep))
        else {
            return;
        };
        let (shape, claims, generation) =
            (process.shape, process.engine.claims(), process.watch.generation);
        if process.watch.missed_at.is_some() {
            self.after(5000, Action::Recheck(id, generation));
        }
        self.call_api(id, shape, Verb::Sweep(claims));
        self.after(SWEEP_PERIOD, Action::Sweep(id));
    }

    /// An allocator wins its Lease.
    pub fn load(&mut self, replica: usize) {
        self.is_loading = false;
        self.step_down(replica);
        let (time, epoch) = (self.time(replica), self.number());
        let leader = Leader::load(&self.store, self.heartbeat.as_ref(), time, epoch, self.bug);
        self.replicas[replica].leader = Some(leader);
        self.commit(replica, 0);
    }

    /// What each allocator does once a second.
    pub fn tick_allocators(&mut self) {
        let (now, monotonic) = (self.now, self.monotonic());
        for at in 0..2 {
            let replica = &mut self.replicas[at];
            let step = replica.clock.tick(Time(EPOCH + now + replica.offset), monotonic);
            let time = self.time(at);
            let Some(leader) = &mut self.replicas[at].leader else { continue };
            step.into_iter().for_each(|step| leader.ledger.step(step));
            leader.ledger.advance(time);
            leader.note_absences(now);
            let run = leader.ledger.run();
            if let Some(revision) = self.commit(at, 0) {
                self.heartbeat = Some((run, revision, time));
            }
        }
    }

    /// Has a replica take over wherever nobody leads.
    pub fn elect(&mut self) {
        for shape in Shape::ALL {
            if self.processes_of(shape).is_empty() && !self.is_starting[shape as usize] {
                self.is_starting[shape as usize] = true;
                let delay =
                    if self.chance(0.8) { self.between(0, 500) } else { self.between(0, 12_000) };
                self.after(delay, Action::Start(shape));
            }
        }
        if self.replicas.iter().all(|it| it.leader.is_none()) && !self.is_loading {
            self.is_loading = true;
            let (delay, replica) = (self.between(0, 1500), self.random.random_range(0..2));
            self.after(delay, Action::Load(replica));
        }
    }

    pub fn inject(&mut self) {
        let Some(id) = self.processes.keys().copied().choose(&mut self.random) else { return };
        let (shape, replica) = (self.processes[&id].shape, self.random.random_range(0..2));
        // Losing the ledger and a controller together can make a duplicate, as the docs say.
        let has_ledger = self.recovering.iter().all(Option::is_none);
        let is_alone = |it: &Process| it.engine.is_open() && self.processes_of(it.shape).len() == 1;
        let has_controllers = self.processes.len() == SHAPES
            && self.processes.values().all(is_alone)
            && !self.is_starting.contains(&true);

        if self.strikes(Fault::BrokenWatch) {
            self.break_watch(id, 0);
        } else if self.strikes(Fault::StalledWatch) {
            let (now, until) = (self.now, self.now + self.between(1000, 9000));
            if let Some(watch) = self.processes.get_mut(&id).map(|it| &mut it.watch) {
                let from = if watch.stall.1 >= now { watch.stall.0 } else { now };
                watch.busy_until = watch.busy_until.max(until);
                watch.stall = (from, watch.busy_until);
            }
        } else if has_ledger && self.strikes(Fault::ControllerCrash) {
            self.stop(id);
        } else if has_ledger && has_controllers && self.strikes(Fault::TwoControllers) {
            self.start(shape);
            let delay = self.between(0, 5000);
            self.after(delay, Action::Stop(id));
        } else if self.strikes(Fault::AllocatorCrash) {
            self.step_down(replica);
            let wall = Time(EPOCH + self.now + self.replicas[replica].offset);
            self.replicas[replica].clock = Clock::new(wall, self.monotonic());
        } else if self.replicas[replica].leader.is_none() && self.strikes(Fault::TwoAllocators) {
            self.load(replica);
        } else if self.now > self.clocks_off_until && self.strikes(Fault::ClockStep) {
            let (offset, lasts) =
                (if self.chance(0.5) { HOUR } else { -HOUR }, self.between(100, 15_000));
            self.replicas[replica].offset = offset;
            self.after(lasts, Action::SetClock(replica, 0));
            self.clocks_off_until = self.now + lasts + 12_000;
        } else if has_controllers && self.strikes(Fault::LedgerLost) {
            self.replace_store(Store::default());
        } else if has_controllers && self.backup.is_some() && self.strikes(Fault::LedgerRolledBack)
        {
            self.backup.clone().into_iter().for_each(|(_, store)| self.replace_store(store));
        } else if has_controllers && self.backup.is_some() && self.strikes(Fault::EtcdRestore) {
            self.restore_etcd();
        } else if self.chance(0.01) {
            self.backup = Some((self.cluster.clone(), self.store.clone()));
        }
    }

    fn replace_store(&mut self, store: Store) {
        let number = self.number();
        (self.store, self.recovering) = (Store { head: number, ..store }, [Some(number); SHAPES]);
    }

    fn restore_etcd(&mut self) {
        let Some((cluster, store)) = self.backup.clone() else { return };
        (self.api_restarts, self.api_down_until) =
            (self.api_restarts + 1, self.now + self.between(2500, 4000));
        for id in Vec::from_iter(self.processes.keys().copied()) {
            self.break_watch(id, 0);
        }
        // What comes back is nothing that the ledger was told of.
        let origin = Origin { is_granted: false, change: self.number() };
        for (shape, objects) in Shape::ALL.into_iter().zip(&cluster.objects) {
            let now = self.cluster.objects[shape as usize].keys();
            for key in BTreeSet::from_iter(now.chain(objects.keys()).cloned()) {
                let draft = objects.get(&key).map(|it| Draft { is_readable: true, ..it.draft() });
                self.replace(shape, &key, draft.map(|draft| Stored::new(draft, None, origin)));
            }
        }
        for key in
            BTreeSet::from_iter(self.cluster.tenants.keys().chain(cluster.tenants.keys()).cloned())
        {
            self.set_tenant(&key, cluster.tenants.get(&key).copied());
        }
        (self.cluster.version, self.recovering) = (cluster.version, [Some(origin.change); SHAPES]);
        if self.chance(0.5) {
            self.replace_store(store);
        }
    }
}

//! Changes to the cluster: what users do, and how any change reaches the truth and the watches.

use cadastre_claims::{Key, Meta};
use jiff::Timestamp;
use rand::RngExt;

use crate::{
    cluster::{Change, Draft, Origin, Stored},
    controllers::{Body, Shape, Wish},
    scenario::Fault,
    world::{Action, World, holder},
};

impl World {
    /// Stores an object with a new version, or deletes it.
    pub fn put(&mut self, shape: Shape, key: &Key, draft: Option<Draft>, is_granted: bool) {
        self.cluster.version += 1;
        let origin = Origin { is_granted, change: self.number() };
        let new = draft.map(|mut draft| {
            draft.meta.resource_version = self.cluster.version.to_string();
            Stored::new(draft, self.cluster.objects[shape as usize].get(key), origin)
        });
        let object = new.as_ref().map(|it| it.object.clone());
        self.trace(format_args!(
            "{shape:?} {key} is {:?}",
            object.as_ref().map(|it| (&it.meta.uid, &it.meta.resource_version, &it.body))
        ));
        self.replace(shape, key, new);
        self.broadcast(shape, origin.change, Change::Owner(key.clone(), object));
    }

    /// Changes what is stored, and tells no watch.
    pub fn replace(&mut self, shape: Shape, key: &Key, new: Option<Stored>) {
        let (objects, now) = (&mut self.cluster.objects[shape as usize], self.now);
        let old = objects.remove(key);
        let [before, after] = [&old, &new].map(|it| {
            let carried = it.as_ref().map_or(&[][..], |it| &it.body.carried);
            (holder(shape, key, it.as_ref().map(|it| &it.object.meta)), carried)
        });
        let is_same = before.0 == after.0;
        for block in before.1.iter().filter(|it| !is_same || !after.1.contains(it)) {
            self.truth.end(*block, &before.0, now);
        }
        for block in after.1.iter().filter(|it| !is_same || !before.1.contains(it)) {
            self.truth.begin(*block, &after.0, now);
        }
        if !is_same {
            self.truth.set_waiting(&before.0, false, now);
        }
        // One that is terminating or garbled keeps a claim that it was waiting for.
        let waits = |it: &Stored| {
            let keeps = it.object.meta.is_terminating() || it.object.body.is_err();
            shape == Shape::Slices || keeps || it.body.lacks(shape).is_some()
        };
        let has_tenant = shape == Shape::Slices && self.cluster.tenants.contains_key(key);
        self.truth.set_waiting(&after.0, has_tenant || new.as_ref().is_some_and(waits), now);
        objects.extend(new.map(|new| (key.clone(), new)));
        self.last_write = now;
    }

    pub fn set_tenant(&mut self, key: &Key, size: Option<u64>) {
        self.cluster.tenants.remove(key);
        self.cluster.tenants.extend(size.map(|size| (key.clone(), size)));
        let is_wanted =
            size.is_some() || self.cluster.objects[Shape::Slices as usize].contains_key(key);
        self.truth.set_waiting(&holder(Shape::Slices, key, None), is_wanted, self.now);
        let number = self.number();
        self.broadcast(Shape::Slices, number, Change::Tenant(key.clone(), size));
    }

    fn broadcast(&mut self, shape: Shape, number: u64, change: Change) {
        for id in self.processes_of(shape) {
            let is_missed = self.strikes(Fault::MissedWatchEvent);
            let delay = if self.strikes(Fault::StaleCache) { self.between(0, 800) } else { 1 };
            let copies = 1 + usize::from(self.strikes(Fault::RepeatedWatchEvent));
            let Some(watch) = self.processes.get_mut(&id).map(|it| &mut it.watch) else { continue };
            if !watch.is_intact {
                continue;
            } else if is_missed {
                if watch.missed_at.is_none() {
                    (watch.missed_at, watch.first_missed) = (Some(self.now), number);
                }
                continue;
            }
            watch.busy_until = watch.busy_until.max(self.now + delay);
            let (delay, generation) = (watch.busy_until - self.now, watch.generation);
            for _ in 0..copies {
                self.after(delay, Action::Watch(id, generation, number, change.clone()));
            }
        }
    }

    pub fn draft(&mut self, key: &Key, body: Body) -> Draft {
        let meta = Meta {
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            uid: self.number().to_string(),
            creation_timestamp: Timestamp::from_second(self.now / 1000).unwrap_or_default(),
            ..Meta::default()
        };
        Draft { meta, body, is_readable: true }
    }

    /// A user, or another program, does something to one object.
    pub fn work(&mut self, shape: Shape) {
        if let Shape::Fleet | Shape::Regions = shape {
            return self.work_on_parent(shape);
        }
        let key = Key::new(self.random.random_range(0..self.names).to_string(), "o");
        let (roll, block) =
            (self.random.random_range(0..100), shape.block(self.random.random_range(0..32)));
        let stored = self.cluster.objects[shape as usize].get(&key);
        let is_all_granted =
            stored.is_some_and(|it| it.origins.iter().all(|(_, it)| it.is_granted));
        let Some(mut draft) = stored.map(Stored::draft) else {
            let body = match (shape, roll) {
                (Shape::Slices, _) => {
                    return self.set_tenant(&key, (roll < 80).then_some(1 + roll % 2));
                }
                (Shape::Leaves, _) => Body::default(),
                (Shape::Mirror, _) | (_, 0..2) => Body { carried: vec![block], ..Body::default() },
                (_, 2..4) => Body { address: Some(block.first().into()), ..Body::default() },
                (Shape::Services, 4..20) => Body { wish: Wish::Named(block), ..Body::default() },
                _ => Body::default(),
            };
            let draft = self.draft(&key, body);
            return self.put(shape, &key, Some(draft), false);
        };
        match (shape, roll) {
            _ if draft.meta.is_terminating() => return self.put(shape, &key, None, false),
            _ if !draft.is_readable => draft.is_readable = true,
            (_, 0..2) => draft.is_readable = !is_all_granted,
            // Only its version changes, as with a Node's heartbeat.
            (_, 2..6) => {}
            (Shape::Slices, 6..12) => return self.put(shape, &key, None, false),
            (Shape::Slices, 12..15) => draft.body.carried = vec![block],
            (Shape::Slices, 15..35) => return self.set_tenant(&key, Some(1 + roll % 3)),
            (Shape::Slices, _) => return self.set_tenant(&key, None),
            (_, 6..12) => draft.meta.deletion_timestamp = Some(Timestamp::UNIX_EPOCH),
            // It comes back under another UID, as it was or blank.
            (_, 12..20) => {
                let body = if roll < 14 && shape != Shape::Leaves || shape == Shape::Mirror {
                    draft.body
                } else {
                    Body::default()
                };
                draft = self.draft(&key, body);
            }
            (Shape::Nodes, 20..30) if draft.body.carried.is_empty() => {
                draft.body.carried = vec![block]
            }
            (Shape::Services, 20..32) => draft.body.wish = Wish::Named(block),
            (Shape::Services, 32..40) => draft.body.wish = Wish::Nothing,
            (Shape::Services, 40..50) => {
                (draft.body.wish, draft.body.carried) = (Wish::Any, vec![])
            }
            (Shape::Mirror, 20..40) => draft.body.carried = vec![block],
            _ => return self.put(shape, &key, None, false),
        }
        self.put(shape, &key, Some(draft), false);
    }

    /// Lets go of what finalizers hold, and mends what is garbled.
    pub fn tidy(&mut self) {
        for shape in Shape::ALL {
            for (key, stored) in self.cluster.objects[shape as usize].clone() {
                let draft = Draft { is_readable: true, ..stored.draft() };
                self.put(shape, &key, Some(draft).filter(|it| !it.meta.is_terminating()), false);
            }
        }
    }
}

//! The CIDR tree: a path-compressed binary trie whose nodes know the largest free block beneath
//! them, so that finding room costs its depth however full or fragmented it is.

use std::ops::ControlFlow;

use crate::{Block, Count, Family};

/// Why a block is not free. Marks are counted: a block keeps one until each is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// A claim holds it.
    Held,
    /// A reserved pool covers it.
    Reserved,
    /// It was released less than a reuse delay ago.
    Resting,
}

/// What a search counts as free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Only space with no mark.
    Fresh,
    /// Resting space too.
    Resting,
}

impl Reach {
    /// In the order in which space is drawn.
    pub const ALL: [Self; 2] = [Self::Fresh, Self::Resting];

    fn obstacles(self) -> &'static [Mark] {
        match self {
            Self::Fresh => &[Mark::Held, Mark::Reserved, Mark::Resting],
            Self::Resting => &[Mark::Held, Mark::Reserved],
        }
    }
}

/// The roots are nobody's children, so their index can mean "no child".
const NO_CHILD: u32 = 0;
const NO_ROOM: u8 = u8::MAX;

#[derive(Clone, Copy, Debug)]
struct Node {
    block: Block,
    children: [u32; 2],
    marks: [u32; 3],
    /// For each [`Reach`], the prefix length of the largest free block in `block`.
    room: [u8; 2],
    /// A bit for each [`Mark`] that is here or beneath.
    present: u8,
    /// Whether two holders overlap here or beneath.
    contested: bool,
}

impl Node {
    fn new(block: Block) -> Self {
        let room = [block.prefix_len(); 2];
        Self { block, children: [NO_CHILD; 2], marks: [0; 3], room, present: 0, contested: false }
    }

    fn has(&self, marks: &[Mark]) -> bool {
        marks.iter().any(|mark| self.marks[*mark as usize] > 0)
    }

    fn leads_to(&self, marks: &[Mark]) -> bool {
        marks.iter().any(|mark| self.present & 1 << *mark as u8 != 0)
    }
}

/// The prefix length of the largest free block in a block of length `len` whose topmost node is `top`.
fn room(len: u8, top: Option<&Node>, reach: Reach) -> u8 {
    match top {
        None => len,
        Some(top) if top.room[reach as usize] == top.block.prefix_len() => len,
        // The half that the compressed path does not enter is empty.
        Some(top) if top.block.prefix_len() > len => len + 1,
        Some(top) => top.room[reach as usize],
    }
}

/// Marked blocks of both families. Memory follows the number of marks, never their size.
#[derive(Clone, Debug)]
pub struct Tree {
    nodes: Vec<Node>,
    spare: Vec<u32>,
}

impl Default for Tree {
    fn default() -> Self {
        Self { nodes: Family::ALL.map(|it| Node::new(Block::all(it))).into(), spare: Vec::new() }
    }
}

impl Tree {
    /// Marks a block.
    pub fn add(&mut self, block: Block, mark: Mark) {
        self.edit(block.family() as u32, block, mark, 1);
    }

    /// Takes back one [`Tree::add`].
    pub fn remove(&mut self, block: Block, mark: Mark) {
        self.edit(block.family() as u32, block, mark, -1);
    }

    /// The lowest free block of prefix length `len` in `within`.
    pub fn lowest_free(&self, within: Block, len: u8, reach: Reach) -> Option<Block> {
        self.each_free(within, len, reach, |free| ControlFlow::Break(free.resized(len)))
            .break_value()
    }

    /// Visits, lowest first, each maximal free block in `within` that has room for a prefix of
    /// length `len`.
    pub fn each_free<T>(
        &self,
        within: Block,
        len: u8,
        reach: Reach,
        mut visit: impl FnMut(Block) -> ControlFlow<T>,
    ) -> ControlFlow<T> {
        if self.covers(within, reach.obstacles()) {
            return ControlFlow::Continue(());
        }
        self.walk_free(
            within,
            self.top(within),
            len.min(within.family().width()),
            reach,
            &mut visit,
        )
    }

    /// Whether one block with any of `marks` contains `block`.
    pub fn covers(&self, block: Block, marks: &[Mark]) -> bool {
        self.path(block).any(|node| node.has(marks))
    }

    /// Whether any address of `block` has any of `marks`.
    pub fn touches(&self, block: Block, marks: &[Mark]) -> bool {
        self.covers(block, marks) || self.top(block).is_some_and(|top| top.leads_to(marks))
    }

    /// The marked blocks that contain `block`, widest first.
    pub fn around(&self, block: Block, mark: Mark) -> impl Iterator<Item = Block> {
        self.path(block).filter(move |node| node.has(&[mark])).map(|node| node.block)
    }

    /// Visits, lowest first, disjoint blocks that make up what has any of `marks` in `within`.
    pub fn each_marked(&self, within: Block, marks: &[Mark], mut visit: impl FnMut(Block)) {
        if self.covers(within, marks) {
            return visit(within);
        }
        let mut pending: Vec<&Node> = self.top(within).into_iter().collect();
        while let Some(node) = pending.pop() {
            if node.has(marks) {
                visit(node.block);
            } else if node.leads_to(marks) {
                pending.extend(self.children(node).into_iter().rev().flatten());
            }
        }
    }

    /// The addresses in `within` that have any of `marks`.
    pub fn measure(&self, within: Block, marks: &[Mark]) -> Count {
        let mut total = Count::ZERO;
        self.each_marked(within, marks, |block| total = total + block.size());
        total
    }

    /// The held blocks that are held twice or lie inside another held block, lowest first.
    pub fn contested(&self) -> Vec<Block> {
        let mut found = Vec::new();
        let mut pending = vec![(&self.nodes[1], 0), (&self.nodes[0], 0)];
        while let Some((node, above)) = pending.pop() {
            let here = node.marks[Mark::Held as usize];
            if here > 0 && above + here > 1 {
                found.push(node.block);
            }
            if node.contested || (above > 0 && node.leads_to(&[Mark::Held])) {
                let children = self.children(node).into_iter().rev().flatten();
                pending.extend(children.map(|child| (child, above + here)));
            }
        }
        found
    }

    fn children(&self, node: &Node) -> [Option<&Node>; 2] {
        node.children.map(|child| (child != NO_CHILD).then(|| &self.nodes[child as usize]))
    }

    /// The nodes met on the way down to `block`. The last may lie inside it or beside it.
    fn descent(&self, block: Block) -> impl Iterator<Item = &Node> {
        std::iter::successors(Some(&self.nodes[block.family() as usize]), move |node| {
            let above = node.block != block && node.block.contains(block);
            above.then(|| self.children(node)[node.block.side_of(block)])?
        })
    }

    fn path(&self, block: Block) -> impl Iterator<Item = &Node> {
        self.descent(block).take_while(move |node| node.block.contains(block))
    }

    /// The topmost node inside `block`.
    fn top(&self, block: Block) -> Option<&Node> {
        self.descent(block).last().filter(|node| block.contains(node.block))
    }

    fn walk_free<T>(
        &self,
        block: Block,
        top: Option<&Node>,
        len: u8,
        reach: Reach,
        visit: &mut impl FnMut(Block) -> ControlFlow<T>,
    ) -> ControlFlow<T> {
        let room = room(block.prefix_len(), top, reach);
        if room > len {
            return ControlFlow::Continue(());
        }
        let (Some(top), Some(halves)) = (top.filter(|_| room > block.prefix_len()), block.halves())
        else {
            return visit(block);
        };
        let tops = if top.block == block {
            self.children(top)
        } else {
            halves.map(|half| half.contains(top.block).then_some(top))
        };
        self.walk_free(halves[0], tops[0], len, reach, visit)?;
        self.walk_free(halves[1], tops[1], len, reach, visit)
    }

    /// Changes the count of a mark on `block`, which lies in node `at`.
    fn edit(&mut self, at: u32, block: Block, mark: Mark, by: i32) {
        let node = &mut self.nodes[at as usize];
        if node.block == block {
            node.marks[mark as usize] = node.marks[mark as usize].saturating_add_signed(by);
        } else {
            let side = node.block.side_of(block);
            let child = node.children[side];
            let child = self.make_way(child, block);
            self.edit(child, block, mark, by);
            self.nodes[at as usize].children[side] = self.compress(child);
        }
        self.summarise(at);
    }

    /// A node that contains `block` to stand in `child`'s place: itself, or a new parent for it.
    fn make_way(&mut self, child: u32, block: Block) -> u32 {
        let mut node = Node::new(block);
        if child != NO_CHILD {
            let beside = self.nodes[child as usize].block;
            if beside.contains(block) {
                return child;
            }
            node.block = beside.join(block);
            node.children[node.block.side_of(beside)] = child;
        }
        if let Some(index) = self.spare.pop() {
            self.nodes[index as usize] = node;
            return index;
        }
        self.nodes.push(node);
        (self.nodes.len() - 1) as u32
    }

    /// What should stand in `at`'s place: a node without marks is kept only as a fork.
    fn compress(&mut self, at: u32) -> u32 {
        match self.nodes[at as usize] {
            Node { marks: [0, 0, 0], children: [NO_CHILD, only] | [only, NO_CHILD], .. } => {
                self.spare.push(at);
                only
            }
            _ => at,
        }
    }

    fn summarise(&mut self, at: u32) {
        let mut node = self.nodes[at as usize];
        let children = self.children(&node);
        let len = node.block.prefix_len();
        node.room = Reach::ALL.map(|reach| match children.map(|top| room(len + 1, top, reach)) {
            _ if node.has(reach.obstacles()) => NO_ROOM,
            [low, high] if low == len + 1 && high == len + 1 => len,
            [low, high] => low.min(high),
        });
        let held = node.marks[Mark::Held as usize];
        node.present = (0..3).map(|mark| u8::from(node.marks[mark] > 0) << mark).sum();
        node.contested = held > 1;
        for child in children.into_iter().flatten() {
            node.present |= child.present;
            node.contested |= child.contested || (held > 0 && child.leads_to(&[Mark::Held]));
        }
        self.nodes[at as usize] = node;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_follows_the_marks() {
        let blocks: Vec<Block> = (0..1000u128)
            .map(|n| Block::masked(Family::V6, n.wrapping_mul(!0 / 997 + 7), 128))
            .collect();
        let mut tree = Tree::default();
        for _ in 0..3 {
            blocks.iter().for_each(|block| tree.add(*block, Mark::Held));
            assert!(tree.nodes.len() <= 2 * blocks.len() + 2);
            blocks.iter().for_each(|block| tree.remove(*block, Mark::Held));
            assert_eq!(tree.nodes.len() - tree.spare.len(), 2);
        }
    }
}
